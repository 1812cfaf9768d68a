/* The cache with no Valkey. */
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "cache/l1.h"
#include "cache/policy.h"
#include "support/cache_replica.h"

#include <stdlib.h>

static int open_replica(void **state)
{
    struct replica replica = replica_open(NULL, "installation", STEPPED_CLOCK);

    *state = duplicate(&replica, sizeof replica);
    return 0;
}

static int close_replica(void **state)
{
    replica_close(*(struct replica *)*state);
    free(*state);
    return 0;
}

static void an_immutable_value_is_read_once_in_each_namespace(void **state)
{
    struct replica replica = *(struct replica *)*state;
    struct source source = {0};

    for (int round = 0; round < 2; round++) {
        for (int namespace = CACHE_TOKENS; namespace <= CACHE_MATCHES; namespace ++) {
            source.number = namespace + 1;
            assert_int_equal(replica_read(replica, namespace, "key", &source), namespace + 1);
        }
    }
    assert_int_equal(source.reads, 3);
}

static void a_generation_is_never_kept_in_the_process(void **state)
{
    struct replica replica = *(struct replica *)*state;
    struct source source = {.number = 1};

    assert_false(cache_has_l2(replica.cache));
    assert_int_equal(replica_read(replica, CACHE_GENERATIONS, "key", &source), 1);
    source.number = 2;
    assert_int_equal(replica_read(replica, CACHE_GENERATIONS, "key", &source), 2);
}

static void a_failure_is_passed_on_and_not_kept(void **state)
{
    struct replica replica = *(struct replica *)*state;
    struct source source = {.number = -1};

    assert_int_equal(replica_read(replica, CACHE_PARTS, "key", &source), -1);
    source.number = 7;
    assert_int_equal(replica_read(replica, CACHE_PARTS, "key", &source), 7);
}

static void a_miss_is_kept_for_about_fifteen_seconds(void **state)
{
    struct replica replica = *(struct replica *)*state;
    struct source source = {0};

    assert_int_equal(replica_read(replica, CACHE_MATCHES, "key", &source), 0);
    source.number = 7;
    clock_advance(&replica.fixture->clock, 12749);
    assert_int_equal(replica_read(replica, CACHE_MATCHES, "key", &source), 0);
    clock_advance(&replica.fixture->clock, 17250 - 12749);
    assert_int_equal(replica_read(replica, CACHE_MATCHES, "key", &source), 7);
}

/* Asks `per_lifetime` times in each of three lifetimes, and tells how often L3 was read. */
static int count_reads(struct replica replica, enum cache_namespace namespace, const char *key,
                       int per_lifetime)
{
    struct source source = {.number = 1};

    for (int index = 0; index < 3 * per_lifetime; index++) {
        assert_int_equal(replica_read(replica, namespace, key, &source), 1);
        clock_advance(&replica.fixture->clock,
                      cache_policies[namespace].lifetime_ms / per_lifetime);
    }
    return source.reads;
}

static void only_a_hot_value_in_mode_a_is_refreshed_ahead(void **state)
{
    struct replica replica = *(struct replica *)*state;

    assert_int_equal(count_reads(replica, CACHE_PARTS, "hot", 100), 1);
    assert_in_range(count_reads(replica, CACHE_PARTS, "cool", 4), 3, 4);
    assert_in_range(count_reads(replica, CACHE_MATCHES, "hot", 100), 3, 4);
}

static void a_flood_of_new_keys_pushes_out_all_but_those_in_use(void **state)
{
    struct replica replica = *(struct replica *)*state;
    struct source in_use = {.number = 1};
    struct source idle = {.number = 2};
    struct source flood = {.number = 3};
    char key[2 * KIB];

    replica_read(replica, CACHE_TOKENS, "idle", &idle);
    for (int index = 0; index < 8 * KIB; index++) {
        text_format(key, sizeof key, "%02000d", index);
        assert_int_equal(replica_read(replica, CACHE_TOKENS, key, &flood), 3);
        if (index % 100 == 0)
            assert_int_equal(replica_read(replica, CACHE_TOKENS, "in use", &in_use), 1);
    }
    replica_read(replica, CACHE_TOKENS, "idle", &idle);
    assert_int_equal(flood.reads, 8 * KIB);
    assert_int_equal(in_use.reads, 1);
    assert_int_equal(idle.reads, 2);
}

static void resetting_the_counters_leaves_the_contents(void **state)
{
    struct replica replica = *(struct replica *)*state;
    struct source source = {.number = 1};

    for (int index = 0; index < 3; index++)
        replica_read(replica, CACHE_PARTS, "key", &source);
    struct cache_counts counts = replica_statistics(replica).namespaces[CACHE_PARTS];
    assert_int_equal(counts.l1_hits, 2);
    assert_int_equal(counts.misses, 1);

    cache_reset_statistics(replica.cache);
    replica_read(replica, CACHE_PARTS, "key", &source);
    counts = replica_statistics(replica).namespaces[CACHE_PARTS];
    assert_int_equal(counts.l1_hits, 1);
    assert_int_equal(counts.misses, 0);
}

static void keys_with_one_hash_are_told_apart(void **state)
{
    struct l1 *l1 = l1_open(MIB);
    struct cached *value = cached_create(bytes_of_text("mine"));

    (void)state;
    value->expires_at = 1;
    l1_keep(l1, (struct hashed_key){bytes_of_text("token-a"), 42}, value);
    cached_release(value);
    assert_null(l1_find(l1, (struct hashed_key){bytes_of_text("token-b"), 42}, 0));
    assert_null(l1_find(l1, (struct hashed_key){bytes_of_text("token-"), 42}, 0));

    value = l1_find(l1, (struct hashed_key){bytes_of_text("token-a"), 42}, 0);
    l1_close(l1);
    assert_string_equal(value->data, "mine");
    cached_release(value);
}

static void lifetimes_spread_fifteen_percent_each_way(void **state)
{
    int64_t least = INT64_MAX;
    int64_t most = 0;

    (void)state;
    for (int index = 0; index < 5000; index++) {
        int64_t lifetime = jittered(100);

        least = lifetime < least ? lifetime : least;
        most = lifetime > most ? lifetime : most;
    }
    assert_int_equal(least, 85);
    assert_int_equal(most, 115);
}

#define replica_test(test) cmocka_unit_test_setup_teardown(test, open_replica, close_replica)

int main(void)
{
    const struct CMUnitTest tests[] = {
        replica_test(an_immutable_value_is_read_once_in_each_namespace),
        replica_test(a_generation_is_never_kept_in_the_process),
        replica_test(a_failure_is_passed_on_and_not_kept),
        replica_test(a_miss_is_kept_for_about_fifteen_seconds),
        replica_test(only_a_hot_value_in_mode_a_is_refreshed_ahead),
        replica_test(a_flood_of_new_keys_pushes_out_all_but_those_in_use),
        replica_test(resetting_the_counters_leaves_the_contents),
        cmocka_unit_test(keys_with_one_hash_are_told_apart),
        cmocka_unit_test(lifetimes_spread_fifteen_percent_each_way),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
