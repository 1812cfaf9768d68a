/* A key holds either "V<value>" or a singleflight lock, "L<time taken> <random number>". So the DEL
 * that follows a commit removes whichever is there, and a reader who took the lock before that
 * commit finds it gone and fills nothing. Hence a Mode B2 value that is present was read after
 * every commit whose DEL has arrived.
 *
 * Such a value's life is counted, by Valkey's own clock, from when its lock was taken. However long
 * a fill is held up, a lost DEL therefore leaves an old value for one lifetime at the most. */
#include "cache/l2.h"

#include "base/crypto.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "cache/policy.h"
#include "cache/valkey_monitor.h"

#include <stdlib.h>

enum {
    LOCK_LIFETIME_MS = 5 * SECOND_MS,
    LOCK_WAIT_MS = 20, /* a lock older than this is not waited for */
    LOCK_POLL_MS = 1,
    VALUE_MAX_BYTES = 256 * KIB, /* a larger one would hold up all who share the connection */
    INSTALLATION_DIGITS = 16,
};

struct l2 {
    const struct runtime *runtime;
    struct valkey *valkey;
    struct valkey_monitor *monitor;
    char prefix[64];
    _Atomic int64_t maybe_stale_until; /* monotonic; set when a DEL fails */
    _Atomic int64_t errors[CACHE_NAMESPACE_COUNT];
};

enum key_state {
    FOUND_NOTHING,
    FOUND_VALUE,
    FOUND_FRESH_LOCK,
    FOUND_OLD_LOCK,
    FOUND_FAILURE,
};

enum status l2_open(const struct runtime *runtime, const char *installation, struct l2 **opened,
                    struct error *error)
{
    struct valkey *valkey;
    enum status status = valkey_open(runtime, &valkey, error);

    if (status != STATUS_OK)
        return status;

    struct l2 *l2 = allocate(sizeof *l2);
    l2->runtime = runtime;
    l2->valkey = valkey;
    text_format(l2->prefix, sizeof l2->prefix, VALKEY_KEY_PREFIX "%.*s:", INSTALLATION_DIGITS,
                installation);
    l2->monitor = valkey_monitor_start(runtime, valkey, l2->prefix);
    *opened = l2;
    return STATUS_OK;
}

void l2_close(struct l2 *l2)
{
    valkey_monitor_stop(l2->monitor);
    valkey_close(l2->valkey);
    free(l2);
}

bool l2_serves(const struct l2 *l2, enum cache_namespace namespace)
{
    const struct cache_policy *policy = &cache_policies[namespace];

    if (policy->stays_in_process || !valkey_monitor_trusts_valkey(l2->monitor))
        return false;
    return policy->mode != MODE_B2 || monotonic_ms() > l2->maybe_stale_until;
}

struct l2_key l2_key_of(const struct l2 *l2, enum cache_namespace namespace, struct bytes key)
{
    struct l2_key named = {.namespace = namespace};
    struct digest digest = sha256(key);
    char digits[HEX_TEXT_BYTES(sizeof digest)];

    hex_encode(BYTES_OF(digest), digits);
    REQUIRE(text_format(named.name, sizeof named.name, "%s%s:%s", l2->prefix,
                        cache_policies[namespace].name, digits));
    return named;
}

static redisReply *count_if_failed(struct l2 *l2, const struct l2_key *key, redisReply *reply)
{
    if (!reply)
        l2->errors[key->namespace]++;
    return reply;
}

static bool lock_is_fresh(const struct l2 *l2, const char *lock)
{
    return strtoll(lock + 1, NULL, 10) > clock_now(l2->runtime->clock) - LOCK_WAIT_MS;
}

static enum key_state get_key(struct l2 *l2, const struct l2_key *key, struct cached **value)
{
    redisReply *reply = count_if_failed(l2, key, valkey_call(l2->valkey, "GET %s", key->name));
    enum key_state found = FOUND_OLD_LOCK;

    if (!reply) {
        found = FOUND_FAILURE;
    } else if (reply->type != REDIS_REPLY_STRING) {
        found = FOUND_NOTHING;
    } else if (reply->str[0] == 'V') {
        *value = cached_create((struct bytes){reply->str + 1, reply->len - 1});
        found = FOUND_VALUE;
    } else if (reply->str[0] == 'L' && lock_is_fresh(l2, reply->str)) {
        found = FOUND_FRESH_LOCK;
    }
    freeReplyObject(reply);
    return found;
}

static void try_lock(struct l2 *l2, const struct l2_key *key, struct l2_claim *claim)
{
    claim->lock_lifetime_ms = jittered(LOCK_LIFETIME_MS);
    text_format(claim->lock, sizeof claim->lock, "L%lld %llx",
                (long long)clock_now(l2->runtime->clock),
                (unsigned long long)random_below(INT64_MAX));

    redisReply *reply = valkey_call(l2->valkey, "SET %s %s NX PX %lld", key->name, claim->lock,
                                    (long long)claim->lock_lifetime_ms);
    if (!count_if_failed(l2, key, reply))
        claim->state = CLAIM_NONE;
    else
        claim->state = reply->type == REDIS_REPLY_STATUS ? CLAIM_LOCKED : CLAIM_CONTESTED;
    freeReplyObject(reply);
}

struct cached *l2_read(struct l2 *l2, const struct l2_key *key, struct l2_claim *claim)
{
    int64_t deadline = monotonic_ms() + LOCK_WAIT_MS;
    struct cached *value = NULL;
    /* Where most keys are new, going straight for the lock saves a round trip. */
    enum key_state found =
        cache_policies[key->namespace].shared_on_repeat ? FOUND_NOTHING : get_key(l2, key, &value);

    if (found == FOUND_NOTHING) {
        try_lock(l2, key, claim);
        if (claim->state != CLAIM_CONTESTED)
            return NULL;
        found = get_key(l2, key, &value);
    }
    while (found == FOUND_FRESH_LOCK && monotonic_ms() < deadline) {
        sleep_ms(LOCK_POLL_MS);
        found = get_key(l2, key, &value);
    }
    claim->state = found == FOUND_FAILURE ? CLAIM_NONE : CLAIM_CONTESTED;
    return value;
}

void l2_write(struct l2 *l2, const struct l2_key *key, struct bytes value)
{
    const struct cache_policy *policy = &cache_policies[key->namespace];

    REQUIRE(policy->mode != MODE_B2);
    if (value.size > VALUE_MAX_BYTES)
        return;
    redisReply *reply = valkey_call(l2->valkey, "SET %s V%b PX %lld", key->name, value.data,
                                    value.size, (long long)policy_lifetime(policy, value.size));
    freeReplyObject(count_if_failed(l2, key, reply));
}

void l2_fill(struct l2 *l2, const struct l2_key *key, const struct l2_claim *claim,
             struct bytes value)
{
    /* ARGV: the lock, the value, and by how much the lock would outlive the value. */
    static const char script[] = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end "
                                 "local left = redis.call('PTTL', KEYS[1]) - ARGV[3] "
                                 "if left <= 0 then return redis.call('DEL', KEYS[1]) end "
                                 "return redis.call('SET', KEYS[1], ARGV[2], 'PX', left)";

    if (claim->state != CLAIM_LOCKED)
        return;
    int64_t lifetime_ms = policy_lifetime(&cache_policies[key->namespace], value.size);
    redisReply *reply =
        valkey_call(l2->valkey, "EVAL %s 1 %s %s V%b %lld", script, key->name, claim->lock,
                    value.data, value.size, (long long)(claim->lock_lifetime_ms - lifetime_ms));
    freeReplyObject(count_if_failed(l2, key, reply));
}

/* Deletes even before this replica trusts Valkey, since another replica may already read it. */
void l2_delete(struct l2 *l2, const struct l2_key *key)
{
    valkey_monitor_await_first_attempt(l2->monitor);
    if (valkey_succeeded(count_if_failed(l2, key, valkey_call(l2->valkey, "DEL %s", key->name))))
        return;

    int64_t until = monotonic_ms() + longest_jittered(cache_policies[key->namespace].lifetime_ms);
    int64_t former = l2->maybe_stale_until;
    while (former < until && !atomic_compare_exchange_weak(&l2->maybe_stale_until, &former, until))
        continue;
}

static int64_t info_number(const redisReply *info, const char *name)
{
    char text[32];
    int64_t number;

    valkey_info_field(info, name, text, sizeof text);
    return parse_count(text, &number) ? number : 0;
}

void l2_read_statistics(struct l2 *l2, struct cache_statistics *statistics)
{
    struct l2_statistics *state = &statistics->l2;
    redisReply *info = valkey_call(l2->valkey, "INFO");

    state->used_bytes = info_number(info, "used_memory");
    state->max_bytes = info_number(info, "maxmemory");
    state->evicted_keys = info_number(info, "evicted_keys");
    valkey_info_field(info, "maxmemory_policy", state->eviction_policy,
                      sizeof state->eviction_policy);
    freeReplyObject(info);

    state->is_enabled = true;
    valkey_monitor_read_statistics(l2->monitor, state);
    for (size_t index = 0; index < CACHE_NAMESPACE_COUNT; index++)
        statistics->namespaces[index].errors = l2->errors[index];
}

void l2_reset_statistics(struct l2 *l2)
{
    valkey_monitor_reset_statistics(l2->monitor);
    for (size_t index = 0; index < CACHE_NAMESPACE_COUNT; index++)
        l2->errors[index] = 0;
}
