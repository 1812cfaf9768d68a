/* Batches, pools, workers and the log, each under many threads. */
#include "base/batch.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/text.h"
#include "base/worker.h"
#include "support/fixture.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    THREADS = 16,
    ROUNDS = 200,
    AT_ONCE = 2,
    ITEMS_PER_RUN = 4,
};

/* What the threads of one test share. cmocka's assertions work on the main thread only. */
struct tally {
    void *subject;
    atomic_int busy, calls, faults;
};

static void run_threads(void *(*body)(void *), struct tally *tally)
{
    pthread_t threads[THREADS];
    for (size_t index = 0; index < THREADS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, body, tally), 0);
    for (size_t index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    assert_int_equal(tally->faults, 0);
}

static void occupy(struct tally *tally)
{
    tally->faults += ++tally->busy > AT_ONCE;
    nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    tally->busy--;
}

static void count_runs(void *context, void *const *items, size_t count)
{
    struct tally *tally = context;
    occupy(tally);
    tally->faults += count == 0 || count > ITEMS_PER_RUN;
    tally->calls++;
    for (size_t index = 0; index < count; index++)
        ++*(int *)items[index];
}

static void *submit_items(void *context)
{
    struct tally *tally = context;
    for (int round = 0; round < ROUNDS; round++) {
        int runs = 0;
        batch_submit(tally->subject, &runs);
        tally->faults += runs != 1;
    }
    return NULL;
}

static void a_batch_runs_each_item_once_in_shared_and_bounded_runs(void **state)
{
    (void)state;
    struct tally tally = {0};
    tally.subject = batch_open(count_runs, &tally, ITEMS_PER_RUN, AT_ONCE);
    run_threads(submit_items, &tally);
    batch_close(tally.subject);
    assert_in_range(tally.calls, THREADS * ROUNDS / ITEMS_PER_RUN, THREADS * ROUNDS - 1);
}

static enum status create_or_fail(void *context, void **handle, struct error *error)
{
    struct tally *tally = context;
    if (++tally->calls % 3 == 0)
        return fail(error, STATUS_UNAVAILABLE, "refused");
    *handle = allocate(sizeof(int));
    return STATUS_OK;
}

static const struct pool_type flaky_type = {create_or_fail, free};

static void *borrow_handles(void *context)
{
    struct tally *tally = context;
    for (int round = 0; round < ROUNDS; round++) {
        void *handle = NULL;
        struct error error;
        if (pool_borrow(tally->subject, &handle, &error) != STATUS_OK) {
            pool_empty(tally->subject);
            continue;
        }
        tally->faults += ++*(int *)handle != 1;
        occupy(tally);
        --*(int *)handle;
        (round % 7 ? pool_return : pool_discard)(tally->subject, handle);
    }
    return NULL;
}

static void a_pool_lends_each_handle_to_one_and_loses_no_place_to_failures(void **state)
{
    (void)state;
    struct tally tally = {0};
    tally.subject = pool_open(&flaky_type, &tally, AT_ONCE);
    run_threads(borrow_handles, &tally);
    pool_close(tally.subject);
}

static void a_pool_lends_the_last_handle_returned(void **state)
{
    struct error *error = &((struct fixture *)*state)->error;
    struct tally tally = {0};
    struct pool *pool = pool_open(&flaky_type, &tally, AT_ONCE);
    void *first = NULL, *second = NULL, *again = NULL;
    assert_ok(pool_borrow(pool, &first, error), error);
    assert_ok(pool_borrow(pool, &second, error), error);
    pool_return(pool, first);
    pool_return(pool, second);
    assert_ok(pool_borrow(pool, &again, error), error);
    assert_ptr_equal(again, second);
    pool_return(pool, again);
    pool_close(pool);
}

static bool has_work_for_three_steps(void *calls)
{
    return ++*(atomic_int *)calls < 3;
}

static void a_worker_steps_while_it_has_work_when_woken_and_each_period(void **state)
{
    (void)state;
    atomic_int calls = 0;
    struct worker *worker = worker_start("test", has_work_for_three_steps, &calls, HOUR_MS);
    await_condition(atomic_load(&calls) == 3);
    worker_wake(worker);
    await_condition(atomic_load(&calls) == 4);
    worker_stop(worker);
    assert_int_equal(calls, 4);

    worker = worker_start("a name that is too long", has_work_for_three_steps, &calls, 1);
    await_condition(atomic_load(&calls) > 10);
    worker_stop(worker);
}

static void *log_lines(void *context)
{
    struct tally *tally = context;
    for (int round = 0; round < ROUNDS; round++)
        log_event(tally->subject, round % 50 ? LOG_INFO : LOG_ERROR, "event", LOG_NUMBER("n", 1));
    return NULL;
}

static void lines_from_many_threads_all_arrive_whole(void **state)
{
    struct fixture *fixture = *state;
    run_threads(log_lines, &(struct tally){.subject = fixture->runtime.log});
    int count = 0;
    for (const char *rest = fixture_log(fixture); *rest; count++) {
        rest = text_after(rest, "2027-01-15T08:00:00.000Z ");
        assert_non_null(rest);
        const char *after_info = text_after(rest, "info event n=1\n");
        rest = after_info ? after_info : text_after(rest, "error event n=1\n");
        assert_non_null(rest);
    }
    assert_int_equal(count, THREADS * ROUNDS);
}

static void a_line_is_written_without_waiting_for_another(void **state)
{
    struct fixture *fixture = *state;
    for (int line = 0; line < 2; line++) {
        off_t size = lseek(fixture->log_descriptor, 0, SEEK_CUR);
        log_message(fixture->runtime.log, LOG_INFO, "alone");
        await_condition(lseek(fixture->log_descriptor, 0, SEEK_CUR) > size);
    }
}

static void users_text_cannot_forge_a_line_or_a_field(void **state)
{
    struct fixture *fixture = *state;
    for (int as_json = 0; as_json < 2; as_json++) {
        struct log *log = log_open(fixture->log_descriptor, LOG_INFO, as_json, &fixture->clock);
        log_message(log, LOG_DEBUG, "left out");
        log_event(log, LOG_WARNING, "a\nb", LOG_TEXT("key", "x y=\"z\""), LOG_TEXT("none", NULL),
                  LOG_TEXT("plain", "a/b"), LOG_NUMBER("size", -5));
        log_close(log);
    }
    assert_string_equal(
        fixture_log(fixture),
        "2027-01-15T08:00:00.000Z warning \"a\\nb\" key=\"x y=\\\"z\\\"\" plain=a/b size=-5\n"
        "{\"time\":\"2027-01-15T08:00:00.000Z\",\"level\":\"warning\",\"message\":\"a\\nb\","
        "\"key\":\"x y=\\\"z\\\"\",\"plain\":\"a/b\",\"size\":-5}\n");
}

static void a_long_value_is_logged_whole(void **state)
{
    struct fixture *fixture = *state;
    char key[5000] = "";
    memset(key, 'k', sizeof key - 1);
    log_event(fixture->runtime.log, LOG_INFO, "long", LOG_TEXT("key", key), LOG_NUMBER("last", 1));
    assert_contains(fixture_log(fixture), key);
    assert_contains(fixture_log(fixture), "k last=1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_batch_runs_each_item_once_in_shared_and_bounded_runs),
        FIXTURE_TEST(a_pool_lends_each_handle_to_one_and_loses_no_place_to_failures),
        FIXTURE_TEST(a_pool_lends_the_last_handle_returned),
        FIXTURE_TEST(a_worker_steps_while_it_has_work_when_woken_and_each_period),
        FIXTURE_TEST(lines_from_many_threads_all_arrive_whole),
        FIXTURE_TEST(a_line_is_written_without_waiting_for_another),
        FIXTURE_TEST(users_text_cannot_forge_a_line_or_a_field),
        FIXTURE_TEST(a_long_value_is_logged_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
