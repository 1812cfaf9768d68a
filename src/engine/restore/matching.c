/* Finds the entry that a lookup matches, with as little work for the database as is safe.
 *
 * Every save or removal raises a number in the database, the generation of its repository and
 * version. An answer is cached under its question and that generation, so it is never invalidated:
 * after a change, nobody asks for it any more. There are three routes to an answer:
 *
 * 1. One key is asked of the database directly.
 * 2. With restore keys, the database is asked about the primary key alone, and gives the generation
 *    in the same query. The answer for the restore keys comes from the cache. Those repeat from job
 *    to job while primary keys change, and as prefixes they are the costly part of a match.
 * 3. If there is Valkey and the primary key was seen lately, as in a matrix of jobs, the generation
 *    is cached as well, and so is the whole answer. Route 1 or 2 fetches one that is missing. */
#include "engine/restore/matching.h"

#include "base/crypto.h"

struct matching {
    struct engine *engine;
    const struct search *search;
    struct bytes generation; /* zeroed until it is known */
};

static struct generation_name generation_of(const struct search *search)
{
    return generation_name_of(search->repository, search->version);
}

void matches_invalidate(struct engine *engine, const char *repository, const char *version)
{
    struct generation_name name = generation_name_of(repository, version);
    cache_invalidate(engine->cache, CACHE_GENERATIONS, bytes_of_text(name.text));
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

static enum status pack_match(enum status status, const struct match *match, struct buffer *value)
{
    if (status == STATUS_OK)
        buffer_append(value, match, offsetof(struct match, key) + strlen(match->key));
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

static enum status fetch_match(void *context, struct buffer *value, struct error *error)
{
    const struct matching *matching = context;
    struct match match;
    enum status status = catalog_match(matching->engine->catalog, matching->search, &match, error);
    return pack_match(status, &match, value);
}

/* Covers all that the answer depends on, and its layout, which another release may change. */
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

static enum status cached_match(struct matching *matching, cache_fetch *fetch, struct match *match,
                                struct error *error)
{
    const struct digest key = match_key(matching->search, matching->generation);
    const struct cache_request request = {CACHE_MATCHES, BYTES_OF(key), fetch, matching};
    struct bytes value = {0};

    enum status status = cache_get(matching->engine->cache, &request, &value, error);
    if (status == STATUS_OK)
        status = unpack_match(matching->search, value, match, error);
    cache_release(value);
    return status;
}

/* Routes 1 and 2. */
static enum status match_keys_apart(const struct matching *whole, struct match *match,
                                    struct error *error)
{
    struct catalog *catalog = whole->engine->catalog;
    if (whole->search->key_count == 1)
        return catalog_match(catalog, whole->search, match, error);

    struct search primary = *whole->search;
    primary.key_count = 1;
    int64_t generation = 0;
    bool needs_generation = !whole->generation.data;
    enum status primary_status =
        catalog_match_dated(catalog, &primary, match, needs_generation ? &generation : NULL, error);
    if (primary_status != STATUS_OK && primary_status != STATUS_ABSENT)
        return primary_status;

    /* A restore key beats the primary key only in an earlier scope. */
    struct search restore = *whole->search;
    restore.keys++;
    restore.key_count--;
    if (primary_status == STATUS_OK)
        restore.scope_count = match->scope_index;
    if (restore.scope_count == 0)
        return primary_status;

    struct matching rest = {whole->engine, &restore,
                            needs_generation ? BYTES_OF(generation) : whole->generation};
    enum status status = cached_match(&rest, fetch_match, match, error);
    if (status == STATUS_OK)
        match->key_index++;
    return status == STATUS_ABSENT ? primary_status : status;
}

static enum status fetch_keys_apart(void *context, struct buffer *value, struct error *error)
{
    struct match match;
    return pack_match(match_keys_apart(context, &match, error), &match, value);
}

/* Route 3. */
static enum status match_by_generation(struct matching *matching, struct match *match,
                                       struct error *error)
{
    const struct generation_name name = generation_of(matching->search);
    const struct cache_request request = {CACHE_GENERATIONS, bytes_of_text(name.text),
                                          fetch_generation, matching};

    enum status status = cache_get(matching->engine->cache, &request, &matching->generation, error);
    if (status == STATUS_OK)
        status = cached_match(matching, fetch_keys_apart, match, error);
    cache_release(matching->generation);
    return status;
}

enum status search_answer(struct engine *engine, const struct search *search, struct match *match,
                          struct error *error)
{
    struct matching matching = {.engine = engine, .search = search};
    /* Most new primary keys never come again, so Valkey would only add round trips for them. */
    if (cache_has_l2(engine->cache) &&
        cache_note_key(engine->cache, bytes_of_text(search->keys[0])))
        return match_by_generation(&matching, match, error);
    return match_keys_apart(&matching, match, error);
}
