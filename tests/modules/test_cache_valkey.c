/* Two caches that share a real Valkey. Outages are among the scenarios, which own their Valkey. */
#include "base/text.h"
#include "support/cache_replica.h"

#include <stdlib.h>

static void command(struct replica_pair *pair, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    redisReply *reply = redisvCommand(pair->valkey, format, arguments);
    va_end(arguments);
    assert_non_null(reply);
    if (reply->type == REDIS_REPLY_ERROR)
        fail_msg("%s: %s", format, reply->str);
    freeReplyObject(reply);
}

/* Runs a Lua expression on each of the installation's keys that match. Free the list of results. */
static redisReply *for_each_key(struct replica_pair *pair, const char *pattern,
                                const char *expression)
{
    char script[256];

    text_format(script, sizeof script,
                "local all = {} for i, key in ipairs(redis.call('KEYS', ARGV[1])) do all[i] = %s "
                "end return all",
                expression);
    redisReply *results = redisCommand(pair->valkey, "EVAL %s 0 actions-cached:%s:%s", script,
                                       pair->installation, pattern);
    assert_int_equal(results->type, REDIS_REPLY_ARRAY);
    return results;
}

static size_t count_keys(struct replica_pair *pair, const char *pattern)
{
    redisReply *keys = for_each_key(pair, pattern, "key");
    size_t count = keys->elements;

    freeReplyObject(keys);
    return count;
}

static void parts_are_shared_and_tokens_are_not(void **state)
{
    struct replica_pair pair = replica_pair_open();
    struct source parts = {.number = 1};
    struct source token = {.number = 2};

    (void)state;
    assert_int_equal(replica_read(pair.one, CACHE_PARTS, "key", &parts), 1);
    assert_int_equal(replica_read(pair.other, CACHE_PARTS, "key", &parts), 1);
    assert_int_equal(parts.reads, 1);
    assert_int_equal(replica_statistics(pair.other).namespaces[CACHE_PARTS].l2_hits, 1);

    assert_int_equal(replica_read(pair.one, CACHE_TOKENS, "key", &token), 2);
    assert_int_equal(count_keys(&pair, "tokens:*"), 0);
    replica_pair_close(&pair);
}

static void a_match_goes_to_valkey_when_it_is_asked_for_again(void **state)
{
    struct replica_pair pair = replica_pair_open();
    struct source source = {.number = 1};

    (void)state;
    replica_read(pair.one, CACHE_MATCHES, "twice here", &source);
    replica_read(pair.one, CACHE_MATCHES, "twice here", &source);
    assert_int_equal(replica_read(pair.other, CACHE_MATCHES, "twice here", &source), 1);
    assert_int_equal(source.reads, 1);

    replica_read(pair.one, CACHE_MATCHES, "once on each", &source);
    replica_read(pair.other, CACHE_MATCHES, "once on each", &source);
    assert_int_equal(source.reads, 3);
    struct replica third = replica_open(getenv("TEST_VALKEY_URL"), pair.installation, REAL_CLOCK);
    replica_await_l2(third);
    assert_int_equal(replica_read(third, CACHE_MATCHES, "once on each", &source), 1);
    assert_int_equal(source.reads, 3);
    replica_close(third);
    replica_pair_close(&pair);
}

static void a_generation_is_shared_until_it_is_invalidated(void **state)
{
    struct replica_pair pair = replica_pair_open();
    struct source source = {.number = 1};

    (void)state;
    replica_read(pair.one, CACHE_GENERATIONS, "key", &source);
    freeReplyObject(for_each_key(&pair, "generations:*", "redis.call('PERSIST', key)"));
    source.number = 2;
    assert_int_equal(replica_read(pair.other, CACHE_GENERATIONS, "key", &source), 1);

    cache_invalidate(pair.one.cache, CACHE_GENERATIONS, bytes_of_text("key"));
    assert_int_equal(replica_read(pair.other, CACHE_GENERATIONS, "key", &source), 2);
    replica_pair_close(&pair);
}

struct stall {
    struct replica_pair *pair;
    struct source *source;
    bool lets_another_fill;
};

static void commit_meanwhile(void *context)
{
    struct stall *stall = context;

    stall->source->after_reading = NULL;
    stall->source->number = 2;
    cache_invalidate(stall->pair->other.cache, CACHE_GENERATIONS, bytes_of_text("key"));
    if (stall->lets_another_fill)
        replica_read(stall->pair->other, CACHE_GENERATIONS, "key", stall->source);
}

static void a_stalled_reader_cannot_put_an_old_generation_back(void **state)
{
    (void)state;
    for (int lets_another_fill = 0; lets_another_fill < 2; lets_another_fill++) {
        struct replica_pair pair = replica_pair_open();
        struct source source = {.number = 1, .after_reading = commit_meanwhile};

        source.context = &(struct stall){&pair, &source, lets_another_fill};
        assert_int_equal(replica_read(pair.one, CACHE_GENERATIONS, "key", &source), 1);
        assert_int_equal(replica_read(pair.one, CACHE_GENERATIONS, "key", &source), 2);
        assert_int_equal(replica_read(pair.other, CACHE_GENERATIONS, "key", &source), 2);
        replica_pair_close(&pair);
    }
}

static void age_the_lock(void *context)
{
    freeReplyObject(for_each_key(context, "generations:*",
                                 "redis.call('PEXPIRE', key, redis.call('PTTL', key) - 2300)"));
}

static void a_generation_read_a_lifetime_ago_is_not_filled(void **state)
{
    struct replica_pair pair = replica_pair_open();
    struct source source = {.number = 1, .after_reading = age_the_lock, .context = &pair};

    (void)state;
    assert_int_equal(replica_read(pair.one, CACHE_GENERATIONS, "key", &source), 1);
    assert_int_equal(count_keys(&pair, "generations:*"), 0);
    replica_pair_close(&pair);
}

static void every_key_expires_within_its_stated_lifetime(void **state)
{
    static const struct {
        const char *pattern;
        int64_t longest_ms;
    } kinds[] = {
        {"parts:*", 69 * MINUTE_MS}, {"matches:*", 69 * SECOND_MS},
        {"generations:*", 2300},     {"marker", DAY_MS},
        {"flush:*", 34500},          {"*", DAY_MS},
    };
    struct replica_pair pair = replica_pair_open();
    struct source source = {.number = 1};

    (void)state;
    for (int namespace = 0; namespace < CACHE_NAMESPACE_COUNT; namespace ++) {
        replica_read(pair.one, namespace, "key", &source);
        replica_read(pair.one, namespace, "key", &source);
    }
    for (size_t index = 0; index < COUNT_OF(kinds); index++) {
        redisReply *lifetimes =
            for_each_key(&pair, kinds[index].pattern, "redis.call('PTTL', key)");

        assert_true(lifetimes->elements > 0);
        for (size_t key = 0; key < lifetimes->elements; key++)
            assert_in_range(lifetimes->element[key]->integer, 0, kinds[index].longest_ms);
        freeReplyObject(lifetimes);
    }
    replica_pair_close(&pair);
}

static void two_installations_share_nothing(void **state)
{
    struct replica_pair pair = replica_pair_open();
    struct replica_pair strangers = replica_pair_open();

    (void)state;
    replica_read(pair.one, CACHE_PARTS, "key", &(struct source){.number = 1});
    assert_int_equal(replica_read(strangers.one, CACHE_PARTS, "key", &(struct source){.number = 2}),
                     2);
    replica_pair_close(&strangers);
    replica_pair_close(&pair);
}

static int64_t count_flushes_of_a_new_replica(struct replica_pair *pair)
{
    struct replica replica =
        replica_open(getenv("TEST_VALKEY_URL"), pair->installation, REAL_CLOCK);

    replica_await_l2(replica);
    int64_t flushes = replica_statistics(replica).l2.flushes;
    replica_close(replica);
    return flushes;
}

static void only_a_marker_from_another_run_flushes_and_only_mode_b(void **state)
{
    struct replica_pair pair = replica_pair_open();
    const char *installation = pair.installation;

    (void)state;
    command(&pair, "SET actions-cached:%s:parts:1 V EX 600", installation);
    command(&pair, "SET actions-cached:%s:generations:1 V EX 600", installation);
    for (int index = 0; index < 1200; index++)
        command(&pair, "SET actions-cached:%s:matches:%d V EX 600", installation, index);
    assert_int_equal(count_flushes_of_a_new_replica(&pair), 0);
    assert_int_equal(count_keys(&pair, "matches:*"), 1200);

    command(&pair, "SET actions-cached:%s:marker %s EX 600", installation, "another-run 1");
    freeReplyObject(for_each_key(&pair, "flush:*", "redis.call('DEL', key)"));
    assert_int_equal(count_flushes_of_a_new_replica(&pair), 1);
    assert_int_equal(count_flushes_of_a_new_replica(&pair), 0);
    assert_int_equal(count_keys(&pair, "matches:*") + count_keys(&pair, "generations:*"), 0);
    assert_int_equal(count_keys(&pair, "parts:*"), 1);
    replica_pair_close(&pair);
}

/* With the rights that docs/cluster.md lists. The user is named after the installation. */
static struct replica open_as_user(struct replica_pair *pair, const char *password, int database)
{
    char url[256];

    command(pair,
            "ACL SETUSER %s on >s3cret ~actions-cached:* "
            "+get +set +del +pttl +scan +eval +info +ping +select",
            pair->installation);
    text_format(url, sizeof url, "valkey://%s:%s@%s:%d/%d", pair->installation, password,
                pair->valkey->tcp.host, pair->valkey->tcp.port, database);
    return replica_open(url, pair->installation, REAL_CLOCK);
}

static void the_user_password_and_database_of_the_url_are_used(void **state)
{
    struct replica_pair pair = replica_pair_open();
    struct replica refused = open_as_user(&pair, "mistaken", 0);
    struct replica admitted = open_as_user(&pair, "s3cret", 5);
    struct source source = {.number = 1};

    (void)state;
    await_condition(strstr(fixture_log(refused.fixture), "WRONGPASS"));
    assert_null(strstr(fixture_log(refused.fixture), "mistaken"));
    assert_int_equal(replica_read(refused, CACHE_PARTS, "key", &source), 1);

    replica_await_l2(admitted);
    replica_read(admitted, CACHE_PARTS, "key", &source);
    replica_read(admitted, CACHE_GENERATIONS, "key", &source);
    assert_int_equal(metric_value(&admitted.fixture->metrics, METRIC_L2_ERRORS), 0);
    assert_int_equal(count_keys(&pair, "parts:*"), 0);
    command(&pair, "SELECT 5");
    assert_int_equal(count_keys(&pair, "parts:*"), 1);
    replica_close(refused);
    replica_close(admitted);
    replica_pair_close(&pair);
}

static void a_replica_whose_delete_failed_reads_past_valkey(void **state)
{
    struct replica_pair pair = replica_pair_open();
    struct replica writer = open_as_user(&pair, "s3cret", 0);
    struct source source = {.number = 1};

    (void)state;
    replica_await_l2(writer);
    replica_read(pair.one, CACHE_GENERATIONS, "key", &source);
    command(&pair, "ACL SETUSER %s -del", pair.installation);
    source.number = 2;
    cache_invalidate(writer.cache, CACHE_GENERATIONS, bytes_of_text("key"));
    assert_int_equal(replica_statistics(writer).namespaces[CACHE_GENERATIONS].errors, 1);

    await_condition(replica_statistics(writer).l2.is_up);
    assert_int_equal(replica_read(writer, CACHE_GENERATIONS, "key", &source), 2);
    replica_await_l2(writer);
    assert_int_equal(replica_read(writer, CACHE_GENERATIONS, "key", &source), 2);
    replica_close(writer);
    replica_pair_close(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_are_shared_and_tokens_are_not),
        cmocka_unit_test(a_match_goes_to_valkey_when_it_is_asked_for_again),
        cmocka_unit_test(a_generation_is_shared_until_it_is_invalidated),
        cmocka_unit_test(a_stalled_reader_cannot_put_an_old_generation_back),
        cmocka_unit_test(a_generation_read_a_lifetime_ago_is_not_filled),
        cmocka_unit_test(every_key_expires_within_its_stated_lifetime),
        cmocka_unit_test(two_installations_share_nothing),
        cmocka_unit_test(only_a_marker_from_another_run_flushes_and_only_mode_b),
        cmocka_unit_test(the_user_password_and_database_of_the_url_are_used),
        cmocka_unit_test(a_replica_whose_delete_failed_reads_past_valkey),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
