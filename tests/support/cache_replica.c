#include "support/cache_replica.h"

#include "base/crypto.h"
#include "base/text.h"
#include "cache/valkey_url.h"

#include <signal.h>
#include <stdlib.h>

struct replica replica_open(const char *valkey_url, const char *installation,
                            enum fixture_clock clock)
{
    struct replica replica = {.fixture = fixture_open(clock)};
    struct fixture *fixture = replica.fixture;

    signal(SIGPIPE, SIG_IGN);
    if (valkey_url)
        fixture_set(fixture, SETTING_VALKEY_URL, valkey_url);
    /* A busy machine must not pass for an outage. */
    fixture_set(fixture, SETTING_VALKEY_TIMEOUT_MS, "30000");
    assert_ok(cache_open(&fixture->runtime, installation, &replica.cache, &fixture->error),
              &fixture->error);
    return replica;
}

void replica_close(struct replica replica)
{
    cache_close(replica.cache);
    fixture_close(replica.fixture);
}

void replica_await_l2(struct replica replica)
{
    await_condition(cache_has_l2(replica.cache));
}

static enum status read_source(void *context, struct buffer *value, struct error *error)
{
    struct source *source = context;
    int64_t number = source->number;

    source->reads++;
    if (source->after_reading)
        source->after_reading(source->context);
    if (number < 0)
        return fail(error, STATUS_UNAVAILABLE, "the source is down");
    if (number > 0)
        buffer_append(value, &number, sizeof number);
    return STATUS_OK;
}

int64_t replica_read(struct replica replica, enum cache_namespace namespace, const char *key,
                     struct source *source)
{
    struct cache_request request = {namespace, bytes_of_text(key), read_source, source};
    struct bytes value;
    struct error error;

    if (cache_get(replica.cache, &request, &value, &error) != STATUS_OK)
        return -1;
    REQUIRE(value.size == 0 || value.size == sizeof(int64_t));
    int64_t number = value.size ? *(const int64_t *)value.data : 0;
    cache_release(value);
    return number;
}

struct cache_statistics replica_statistics(struct replica replica)
{
    struct cache_statistics statistics;

    cache_read_statistics(replica.cache, &statistics);
    return statistics;
}

struct replica_pair replica_pair_open(void)
{
    const char *text = getenv("TEST_VALKEY_URL");
    struct replica_pair pair = {0};
    struct valkey_url url;
    struct error error;
    uint64_t installation;

    if (!text)
        skip();
    assert_ok(valkey_url_parse(text, &url, &error), &error);
    pair.valkey = redisConnect(url.host, url.port);
    assert_int_equal(pair.valkey->err, 0);

    random_fill(&installation, sizeof installation);
    hex_encode(BYTES_OF(installation), pair.installation);
    pair.one = replica_open(text, pair.installation, REAL_CLOCK);
    replica_await_l2(pair.one);
    pair.other = replica_open(text, pair.installation, REAL_CLOCK);
    replica_await_l2(pair.other);
    return pair;
}

void replica_pair_close(struct replica_pair *pair)
{
    replica_close(pair->one);
    replica_close(pair->other);
    redisFree(pair->valkey);
}
