/* A read tries L1, then joins another thread's read of the same key, then tries L2, and last calls
 * the request's fetch function (L3). The value is kept in each tier that missed. L1 holds only
 * values that their keys fix for ever, so it is never invalidated. */
#include "cache/cache.h"

#include "base/crypto.h"
#include "base/limits.h"
#include "base/memory.h"
#include "cache/flights.h"
#include "cache/l1.h"
#include "cache/l2.h"
#include "cache/policy.h"

#include <stdlib.h>

enum {
    RECENT_KEYS = 16 * 1024,
    VALUE_MAX_BYTES = 16 * MIB,
    HOT_HITS = 8, /* this many in one lifetime make a value worth refreshing ahead */
};

/* What this process keeps for one namespace. */
struct namespace_state {
    const struct cache_policy *policy;
    struct l1 *l1; /* NULL for Mode B2 */
    struct flights *flights;
    _Atomic int64_t l1_hits;
    _Atomic int64_t l2_hits;
    _Atomic int64_t misses;
};

struct cache {
    const struct runtime *runtime;
    struct l2 *l2; /* NULL without Valkey */
    uint64_t hash_seed;
    struct namespace_state namespaces[CACHE_NAMESPACE_COUNT];
    atomic_uint recent_hashes[RECENT_KEYS];
};

/* One call of cache_get. */
struct cache_read {
    struct cache *cache;
    struct namespace_state *state;
    const struct cache_request *request;
    struct hashed_key key;
    int64_t now;
};

enum status cache_open(const struct runtime *runtime, const char *installation,
                       struct cache **opened, struct error *error)
{
    struct l2 *l2 = NULL;

    if (runtime->settings->valkey_url && runtime->settings->l2_enabled) {
        enum status status = l2_open(runtime, installation, &l2, error);
        if (status != STATUS_OK)
            return status;
    }

    struct cache *cache = allocate(sizeof *cache);
    cache->runtime = runtime;
    cache->l2 = l2;
    random_fill(&cache->hash_seed, sizeof cache->hash_seed);
    for (size_t index = 0; index < CACHE_NAMESPACE_COUNT; index++) {
        struct namespace_state *state = &cache->namespaces[index];
        bool is_mutable = cache_policies[index].mode == MODE_B2;

        state->policy = &cache_policies[index];
        state->l1 = is_mutable ? NULL : l1_open(state->policy->l1_bytes);
        state->flights = flights_open(is_mutable);
    }
    *opened = cache;
    return STATUS_OK;
}

void cache_close(struct cache *cache)
{
    if (!cache)
        return;
    if (cache->l2)
        l2_close(cache->l2);
    for (size_t index = 0; index < CACHE_NAMESPACE_COUNT; index++) {
        if (cache->namespaces[index].l1)
            l1_close(cache->namespaces[index].l1);
        flights_close(cache->namespaces[index].flights);
    }
    free(cache);
}

static bool uses_l2(const struct cache *cache, enum cache_namespace namespace)
{
    return cache->l2 && l2_serves(cache->l2, namespace);
}

/* True for the one caller who finds a Mode A value both hot and past the middle of its life. */
static bool renew_if_hot(const struct cache_read *read, struct cached *value)
{
    const struct cache_policy *policy = read->state->policy;
    int64_t expires_at = value->expires_at;

    if (policy->mode != MODE_A || value->size == 0)
        return false;
    if (value->hits < HOT_HITS) {
        value->hits++;
        return false;
    }
    if (expires_at - read->now > policy->lifetime_ms / 2 ||
        !atomic_compare_exchange_strong(&value->expires_at, &expires_at,
                                        read->now + policy_lifetime(policy, value->size)))
        return false;
    value->hits = 0;
    return true;
}

/* The value was found in this process, so it has been asked for more than once. */
static void note_repeat(const struct cache_read *read, struct cached *value)
{
    const struct cache_request *request = read->request;
    struct l2 *l2 = read->cache->l2;
    bool is_first_repeat = value->awaits_repeat && atomic_exchange(&value->awaits_repeat, false);

    read->state->l1_hits++;
    if ((is_first_repeat || renew_if_hot(read, value)) &&
        uses_l2(read->cache, request->namespace)) {
        struct l2_key key = l2_key_of(l2, request->namespace, request->key);

        l2_write(l2, &key, cached_bytes(value));
    }
}

static enum status read_l3(const struct cache_read *read, struct cached **value,
                           struct error *error)
{
    const struct cache_request *request = read->request;
    struct buffer contents = buffer_with_limit(VALUE_MAX_BYTES);

    read->state->misses++;
    enum status status = request->fetch(request->context, &contents, error);
    if (status == STATUS_OK && contents.overflowed)
        status = fail(error, STATUS_TOO_LARGE, "a value among the %s is larger than %d bytes",
                      read->state->policy->name, VALUE_MAX_BYTES);
    if (status == STATUS_OK)
        *value = cached_create(buffer_bytes(&contents));
    buffer_free(&contents);
    return status;
}

static enum status read_through_l2(const struct cache_read *read, struct cached **value,
                                   struct error *error)
{
    const struct cache_policy *policy = read->state->policy;
    struct l2 *l2 = read->cache->l2;
    struct l2_key key = l2_key_of(l2, read->request->namespace, read->request->key);
    struct l2_claim claim;

    *value = l2_read(l2, &key, &claim);
    if (*value) {
        read->state->l2_hits++;
        return STATUS_OK;
    }

    enum status status = read_l3(read, value, error);
    if (status != STATUS_OK || claim.state == CLAIM_NONE)
        return status;
    if (policy->mode == MODE_B2)
        l2_fill(l2, &key, &claim, cached_bytes(*value));
    else if (policy->shared_on_repeat && claim.state == CLAIM_LOCKED)
        (*value)->awaits_repeat = true;
    else
        l2_write(l2, &key, cached_bytes(*value));
    return STATUS_OK;
}

static enum status read_and_keep(const struct cache_read *read, struct cached **value,
                                 struct error *error)
{
    struct namespace_state *state = read->state;
    enum status status = uses_l2(read->cache, read->request->namespace)
                             ? read_through_l2(read, value, error)
                             : read_l3(read, value, error);

    if (status == STATUS_OK && state->l1) {
        (*value)->expires_at = read->now + policy_lifetime(state->policy, (*value)->size);
        l1_keep(state->l1, read->key, *value);
    }
    return status;
}

static struct cached *read_l1(const struct cache_read *read)
{
    struct l1 *l1 = read->state->l1;

    return l1 ? l1_find(l1, read->key, read->now) : NULL;
}

enum status cache_get(struct cache *cache, const struct cache_request *request, struct bytes *value,
                      struct error *error)
{
    struct namespace_state *state = &cache->namespaces[request->namespace];
    struct cache_read read = {cache, state, request, hash_key(request->key, cache->hash_seed),
                              clock_now(cache->runtime->clock)};
    struct flight *led = NULL;
    enum status status = STATUS_OK;

    struct cached *found = read_l1(&read);
    if (!found)
        found = flights_join(state->flights, read.key, &led);
    if (!found) /* a flight may have finished between those two steps */
        found = read_l1(&read);

    if (found)
        note_repeat(&read, found);
    else
        status = read_and_keep(&read, &found, error);
    flights_finish(state->flights, led, found);

    *value = found ? cached_bytes(found) : (struct bytes){0};
    return status;
}

void cache_release(struct bytes value)
{
    if (value.data)
        cached_release((struct cached *)((char *)value.data - offsetof(struct cached, data)));
}

void cache_invalidate(struct cache *cache, enum cache_namespace namespace, struct bytes key)
{
    REQUIRE(cache_policies[namespace].mode == MODE_B2);
    if (cache->l2) {
        struct l2_key named = l2_key_of(cache->l2, namespace, key);

        l2_delete(cache->l2, &named);
    }
}

bool cache_note_key(struct cache *cache, struct bytes key)
{
    unsigned hash = hash_key(key, cache->hash_seed).hash;

    return atomic_exchange(&cache->recent_hashes[hash % RECENT_KEYS], hash) == hash;
}

bool cache_has_l2(struct cache *cache)
{
    return uses_l2(cache, CACHE_GENERATIONS);
}

void cache_read_statistics(struct cache *cache, struct cache_statistics *statistics)
{
    static const char *const mode_names[] = {[MODE_A] = "A", [MODE_B1] = "B1", [MODE_B2] = "B2"};

    *statistics = (struct cache_statistics){0};
    for (size_t index = 0; index < CACHE_NAMESPACE_COUNT; index++) {
        const struct namespace_state *state = &cache->namespaces[index];

        statistics->namespaces[index] = (struct cache_counts){
            .name = state->policy->name,
            .mode = mode_names[state->policy->mode],
            .l1_hits = state->l1_hits,
            .l2_hits = state->l2_hits,
            .misses = state->misses,
        };
    }
    if (cache->l2)
        l2_read_statistics(cache->l2, statistics);
}

void cache_reset_statistics(struct cache *cache)
{
    for (size_t index = 0; index < CACHE_NAMESPACE_COUNT; index++) {
        cache->namespaces[index].l1_hits = 0;
        cache->namespaces[index].l2_hits = 0;
        cache->namespaces[index].misses = 0;
    }
    if (cache->l2)
        l2_reset_statistics(cache->l2);
}
