#include "engine/matching.h"

#include "base/crypto.h"

struct matching {
    struct engine *engine;
    const struct search *search;
};

static struct generation_name generation_of(const struct search *search)
{
    return generation_name_of(search->repository, search->version);
}

static enum status fetch_generation(void *context, struct buffer *value, struct error *error)
{
    const struct matching *matching = context;
    const struct generation_name name = generation_of(matching->search);
    int64_t generation = 0;
    enum status status = catalog_generation(matching->engine->catalog, &name, &generation, error);
    buffer_append(value, &generation, sizeof generation);
    return status;
}

static enum status fetch_match(void *context, struct buffer *value, struct error *error)
{
    const struct matching *matching = context;
    struct match match;
    enum status status = catalog_match(matching->engine->catalog, matching->search, &match, error);
    if (status == STATUS_OK)
        buffer_append(value, &match, offsetof(struct match, key) + strlen(match.key));
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

/* Everything that the answer depends on, the form in which it is kept included. */
static struct digest match_key(const struct search *search, struct bytes generation)
{
    const uint32_t shape[] = {offsetof(struct match, key), search->scope_count};
    struct bytes fields[4 + JOB_MAX_SCOPES + LOOKUP_MAX_KEYS] = {BYTES_OF(shape), generation,
                                                                 bytes_of_text(search->repository),
                                                                 bytes_of_text(search->version)};
    size_t count = 4;
    for (size_t index = 0; index < search->scope_count; index++)
        fields[count++] = bytes_of_text(search->scopes[index]);
    for (size_t index = 0; index < search->key_count; index++)
        fields[count++] = bytes_of_text(search->keys[index]);
    return sha256_of_fields(fields, count);
}

static enum status unpack_match(const struct search *search, struct bytes value,
                                struct match *match, struct error *error)
{
    if (value.size == 0)
        return fail(error, STATUS_ABSENT, "no entry matches");
    if (value.size > offsetof(struct match, key) && value.size < sizeof *match) {
        memcpy(match, value.data, value.size);
        match->key[value.size - offsetof(struct match, key)] = '\0';
        if (match->scope_index < search->scope_count && match->key_index < search->key_count)
            return STATUS_OK;
    }
    return fail(error, STATUS_UNAVAILABLE, "the answer kept in Valkey is damaged");
}

static enum status match_at(struct matching *matching, struct bytes generation, struct match *match,
                            struct error *error)
{
    const struct digest key = match_key(matching->search, generation);
    const struct cache_request request = {CACHE_MATCHES, BYTES_OF(key), fetch_match, matching};
    struct bytes value = {0};

    enum status status = cache_get(matching->engine->cache, &request, &value, error);
    if (status == STATUS_OK)
        status = unpack_match(matching->search, value, match, error);
    cache_release(value);
    return status;
}

static enum status match_through_l2(struct matching *matching, struct match *match,
                                    struct error *error)
{
    const struct generation_name name = generation_of(matching->search);
    const struct cache_request request = {CACHE_GENERATIONS, bytes_of_text(name.text),
                                          fetch_generation, matching};
    struct bytes generation = {0};

    enum status status = cache_get(matching->engine->cache, &request, &generation, error);
    if (status == STATUS_OK)
        status = match_at(matching, generation, match, error);
    cache_release(generation);
    return status;
}

/* Restore keys repeat from job to job while primary keys change, and prefixes are the costly part
 * of a match. Where a query is no round trip, it pays to ask for the generation and keep their
 * answer in L1. */
static enum status match_keys_apart(struct engine *engine, const struct search *search,
                                    struct match *match, struct error *error)
{
    struct search primary = *search;
    primary.key_count = 1;
    enum status primary_status = catalog_match(engine->catalog, &primary, match, error);
    if (primary_status != STATUS_OK && primary_status != STATUS_ABSENT)
        return primary_status;

    /* A restore key beats the primary key only in an earlier scope. */
    struct search restore = *search;
    restore.keys++;
    restore.key_count--;
    if (primary_status == STATUS_OK)
        restore.scope_count = match->scope_index;
    if (restore.key_count == 0 || restore.scope_count == 0)
        return primary_status;

    const struct generation_name name = generation_of(search);
    int64_t generation = 0;
    enum status status = catalog_generation(engine->catalog, &name, &generation, error);
    if (status == STATUS_OK)
        status = match_at(&(struct matching){engine, &restore}, BYTES_OF(generation), match, error);
    if (status == STATUS_OK)
        match->key_index++;
    return status == STATUS_ABSENT ? primary_status : status;
}

enum status search_answer(struct engine *engine, const struct search *search, struct match *match,
                          struct error *error)
{
    if (cache_has_l2(engine->cache))
        return match_through_l2(&(struct matching){engine, search}, match, error);
    if (catalog_is_shared(engine->catalog))
        return catalog_match(engine->catalog, search, match, error);
    return match_keys_apart(engine, search, match, error);
}
