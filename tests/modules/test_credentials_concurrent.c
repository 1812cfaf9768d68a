#include "store/wire/credentials.h"

#include "base/memory.h"
#include "base/text.h"
#include "support/fixture.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

/* Gives credentials whose id counts the fetches. */
struct source {
    struct fixture *fixture;
    struct credential_cache *cache;
    atomic_int fetches;
    int64_t lifetime_ms;
    enum status status;
    bool is_held; /* a fetch then announces itself, and waits to be released */
    sem_t entered;
    sem_t released;
};

static enum status fetch(void *context, struct credentials *credentials, struct error *error)
{
    struct source *source = context;
    text_format(credentials->id, sizeof credentials->id, "%d", ++source->fetches);
    credentials->expires_ms = clock_now(&source->fixture->clock) + source->lifetime_ms;
    if (source->is_held) {
        sem_post(&source->entered);
        sem_wait(&source->released);
    }
    return fail(error, source->status, "the source is down");
}

static int setup(void **state)
{
    struct source *source = allocate(sizeof *source);
    source->fixture = fixture_open(STEPPED_CLOCK);
    source->cache =
        credential_cache_open(fetch, source, &source->fixture->clock, source->fixture->runtime.log);
    source->lifetime_ms = HOUR_MS;
    sem_init(&source->entered, false, 0);
    sem_init(&source->released, false, 0);
    *state = source;
    return 0;
}

static int teardown(void **state)
{
    struct source *source = *state;
    credential_cache_close(source->cache);
    fixture_close(source->fixture);
    free(source);
    return 0;
}

/* The number of the fetch whose credentials a caller gets, or 0 if it gets none. */
static int64_t current(struct source *source)
{
    struct credentials credentials;
    struct error error;
    int64_t number;
    bool has_some = credential_cache_get(source->cache, &credentials, &error) == STATUS_OK &&
                    parse_count(credentials.id, &number);
    return has_some ? number : 0;
}

static int64_t current_after(struct source *source, int64_t milliseconds)
{
    clock_advance(&source->fixture->clock, milliseconds);
    return current(source);
}

static void credentials_are_refreshed_a_quarter_of_an_hour_early(void **state)
{
    assert_int_equal(current(*state), 1);
    assert_int_equal(current_after(*state, 45 * MINUTE_MS - 1), 1);
    assert_int_equal(current_after(*state, 1), 2);
}

static void short_lived_credentials_are_refreshed_halfway_and_not_at_every_call(void **state)
{
    struct source *source = *state;
    source->lifetime_ms = 4 * MINUTE_MS;
    assert_int_equal(current(source), 1);
    assert_int_equal(current_after(source, 2 * MINUTE_MS - 1), 1);
    assert_int_equal(current_after(source, 1), 2);
}

static void a_failed_refresh_keeps_the_old_credentials_until_they_expire(void **state)
{
    struct source *source = *state;
    assert_int_equal(current(source), 1);
    source->status = STATUS_UNAVAILABLE;
    assert_int_equal(current_after(source, HOUR_MS - 2), 1);
    assert_int_equal(current_after(source, 1), 1);
    assert_int_equal(source->fetches, 2);
    assert_contains(fixture_log(source->fixture), "the source is down");

    assert_int_equal(current_after(source, 1), 0);
    source->status = STATUS_OK;
    assert_int_equal(current(source), 4);
}

static void credentials_that_arrive_expired_are_not_used(void **state)
{
    struct source *source = *state;
    source->lifetime_ms = 0;
    assert_int_equal(current(source), 0);
}

static void many_rejections_of_the_same_credentials_cause_one_fetch(void **state)
{
    struct source *source = *state;
    const struct credentials first = {.id = "1"};
    assert_int_equal(current(source), 1);
    for (int round = 0; round < 3; round++) {
        credential_cache_reject(source->cache, &first);
        assert_int_equal(current(source), 2);
    }
}

struct caller {
    struct source *source;
    pthread_t thread;
    int64_t got;
};

static void *call(void *context)
{
    struct caller *caller = context;
    caller->got = current(caller->source);
    return NULL;
}

static void start(struct caller *caller, struct source *source)
{
    caller->source = source;
    assert_int_equal(pthread_create(&caller->thread, NULL, call, caller), 0);
}

static int64_t finish(struct caller *caller)
{
    pthread_join(caller->thread, NULL);
    return caller->got;
}

static void others_go_on_with_the_old_credentials_during_a_refresh(void **state)
{
    struct source *source = *state;
    struct caller refresher;
    assert_int_equal(current(source), 1);
    clock_advance(&source->fixture->clock, 50 * MINUTE_MS);
    source->is_held = true;
    start(&refresher, source);
    sem_wait(&source->entered);
    assert_int_equal(current(source), 1);
    sem_post(&source->released);
    assert_int_equal(finish(&refresher), 2);
}

static void callers_with_no_credentials_share_one_fetch(void **state)
{
    struct source *source = *state;
    struct caller callers[16];
    source->is_held = true;
    for (size_t index = 0; index < COUNT_OF(callers); index++)
        start(&callers[index], source);
    sem_wait(&source->entered);
    for (size_t index = 0; index < COUNT_OF(callers); index++)
        sem_post(&source->released);
    for (size_t index = 0; index < COUNT_OF(callers); index++)
        assert_int_equal(finish(&callers[index]), 1);
}

static void a_url_never_outlives_its_credentials(void **state)
{
    (void)state;
    static const struct {
        struct credentials credentials;
        int64_t wanted_ms;
        int64_t granted_ms; /* 0 is a refusal */
    } cases[] = {
        {{.expires_ms = NEVER_EXPIRES}, 7 * DAY_MS, 7 * DAY_MS},
        {{.expires_ms = 20 * MINUTE_MS + 999}, HOUR_MS, 19 * MINUTE_MS + 30 * SECOND_MS},
        {{.expires_ms = 5 * MINUTE_MS}, MINUTE_MS, MINUTE_MS},
        {{.expires_ms = 10 * MINUTE_MS}, HOUR_MS, 0},
        {{.expires_ms = NEVER_EXPIRES, .may_end_early = true}, MINUTE_MS, 0},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct error error;
        int64_t lifetime_ms = cases[index].wanted_ms;
        enum status status =
            credentials_limit_lifetime(&cases[index].credentials, 0, &lifetime_ms, &error);
        assert_int_equal(status == STATUS_OK ? lifetime_ms : 0, cases[index].granted_ms);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(credentials_are_refreshed_a_quarter_of_an_hour_early),
        TEST(short_lived_credentials_are_refreshed_halfway_and_not_at_every_call),
        TEST(a_failed_refresh_keeps_the_old_credentials_until_they_expire),
        TEST(credentials_that_arrive_expired_are_not_used),
        TEST(many_rejections_of_the_same_credentials_cause_one_fetch),
        TEST(others_go_on_with_the_old_credentials_during_a_refresh),
        TEST(callers_with_no_credentials_share_one_fetch),
        cmocka_unit_test(a_url_never_outlives_its_credentials),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
