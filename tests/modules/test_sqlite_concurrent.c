/* Writes that share a commit on SQLite, when one of them fails, and writes beside reads. */
#include "base/text.h"
#include "catalog/rows.h"
#include "catalog/usage.h"
#include "support/fixture.h"

#include <pthread.h>
#include <sqlite3.h>
#include <unistd.h>

enum {
    WRITERS = 4,
    /* How long a thread is given to join the queue. It doubles until all have done so in time. */
    FIRST_WAIT_MS = 10,
    LONGEST_WAIT_MS = 3000,
};

struct writer {
    session_work *work;
    enum status expected;

    struct catalog *catalog;
    const char *reserve_path;
    int64_t wait_ms;
    pthread_t thread;
    int runs;
    int64_t committed_bytes; /* what a reader saw when the work first ran */
    enum status status;
    struct error error;
};

static enum status add_a_byte(struct session *session, void *context)
{
    (void)context;
    repository_adjust(session, "1", 1, 0);
    return STATUS_OK;
}

static enum status keep_the_others_waiting(struct session *session, void *context)
{
    const struct writer *writer = context;
    sleep_ms(WRITERS * writer->wait_ms);
    return add_a_byte(session, context);
}

static enum status refuse_at_once(struct session *session, void *context)
{
    (void)context;
    return sql_fail(session, STATUS_EXISTS, "refused");
}

static enum status think_better_of_it(struct session *session, void *context)
{
    (void)context;
    repository_adjust(session, "1", 100, 0);
    return sql_fail(session, STATUS_EXISTS, "refused");
}

static enum status need_the_reserve(struct session *session, void *context)
{
    const struct writer *writer = context;
    if (access(writer->reserve_path, F_OK) == 0)
        session->status = sql_fail(session, STATUS_NO_SPACE, "the volume is full");
    return add_a_byte(session, context);
}

static enum status observe_and_work(struct session *session, void *context)
{
    struct writer *writer = context;
    if (writer->runs++ == 0)
        REQUIRE(catalog_usage(writer->catalog, "", &writer->committed_bytes, &writer->error) ==
                STATUS_OK);
    return writer->work(session, writer);
}

static void *run_writer(void *context)
{
    struct writer *writer = context;
    writer->status =
        catalog_run(writer->catalog, WORK_WRITE, observe_and_work, writer, &writer->error);
    return NULL;
}

/* Three of the writers add a byte. True if all but the first ran in one transaction: then the last
 * of them still saw nothing committed but the first writer's byte. */
static bool try_together(struct fixture *fixture, struct writer writers[WRITERS], int64_t wait_ms)
{
    struct catalog *catalog = NULL;
    char reserve_path[1024];
    int64_t before = 0;
    int64_t after = 0;
    assert_ok(catalog_open(&fixture->runtime, &catalog, &fixture->error), &fixture->error);
    assert_ok(catalog_usage(catalog, "", &before, &fixture->error), &fixture->error);
    text_format(reserve_path, sizeof reserve_path, "%s-reserve", fixture->settings.db_sqlite_path);
    assert_int_equal(access(reserve_path, F_OK), 0);

    for (struct writer *writer = writers; writer < writers + WRITERS; writer++) {
        *writer = (struct writer){writer->work, writer->expected, catalog, reserve_path,
                                  .wait_ms = wait_ms};
        assert_int_equal(pthread_create(&writer->thread, NULL, run_writer, writer), 0);
        sleep_ms(wait_ms);
    }
    for (struct writer *writer = writers; writer < writers + WRITERS; writer++) {
        pthread_join(writer->thread, NULL);
        writer->reserve_path = NULL;
    }
    assert_ok(catalog_usage(catalog, "", &after, &fixture->error), &fixture->error);
    catalog_close(catalog);
    assert_int_equal(after - before, 3);

    bool was_shared = true;
    for (struct writer *writer = writers; writer < writers + WRITERS; writer++) {
        assert_status(writer->status, writer->expected, &writer->error);
        was_shared &= writer->committed_bytes == before + (writer > writers);
    }
    return was_shared;
}

static void write_together(struct fixture *fixture, struct writer writers[WRITERS])
{
    for (int64_t wait_ms = FIRST_WAIT_MS; !try_together(fixture, writers, wait_ms); wait_ms *= 2)
        if (wait_ms > LONGEST_WAIT_MS)
            fail_msg("the writers never shared a commit");
}

static void a_write_that_is_refused_before_any_change_makes_no_other_run_again(void **state)
{
    struct writer writers[WRITERS] = {{.work = keep_the_others_waiting},
                                      {.work = add_a_byte},
                                      {.work = refuse_at_once, .expected = STATUS_EXISTS},
                                      {.work = add_a_byte}};
    write_together(*state, writers);
    for (size_t index = 0; index < WRITERS; index++)
        assert_int_equal(writers[index].runs, 1);
}

static void a_refused_write_is_undone_and_the_others_are_kept(void **state)
{
    struct writer writers[WRITERS] = {{.work = keep_the_others_waiting},
                                      {.work = add_a_byte},
                                      {.work = add_a_byte},
                                      {.work = think_better_of_it, .expected = STATUS_EXISTS}};
    write_together(*state, writers);
    assert_string_equal(writers[3].error.message, "refused");
}

static void a_full_volume_gets_the_reserve_also_behind_a_refused_write(void **state)
{
    struct writer writers[WRITERS] = {{.work = keep_the_others_waiting},
                                      {.work = think_better_of_it, .expected = STATUS_EXISTS},
                                      {.work = add_a_byte},
                                      {.work = need_the_reserve}};
    write_together(*state, writers);
}

static void *add_a_byte_alone(void *context)
{
    struct writer *writer = context;
    writer->status = catalog_run(writer->catalog, WORK_WRITE, add_a_byte, NULL, &writer->error);
    return NULL;
}

/* A reader takes the write lock for a moment when it meets a half-written header of the log's
 * index. That is rare, so another connection of this process stands in for it. */
static void a_write_waits_for_a_reader_that_holds_the_write_lock(void **state)
{
    struct fixture *fixture = *state;
    struct writer writer = {0};
    sqlite3 *reader = NULL;
    assert_ok(catalog_open(&fixture->runtime, &writer.catalog, &fixture->error), &fixture->error);
    assert_int_equal(sqlite3_open_v2(fixture->settings.db_sqlite_path, &reader,
                                     SQLITE_OPEN_READWRITE, "unix-excl"),
                     SQLITE_OK);
    assert_int_equal(sqlite3_exec(reader, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);

    assert_int_equal(pthread_create(&writer.thread, NULL, add_a_byte_alone, &writer), 0);
    sleep_ms(5 * FIRST_WAIT_MS);
    sqlite3_close(reader);
    pthread_join(writer.thread, NULL);
    catalog_close(writer.catalog);
    assert_ok(writer.status, &writer.error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_write_that_is_refused_before_any_change_makes_no_other_run_again),
        FIXTURE_TEST(a_refused_write_is_undone_and_the_others_are_kept),
        FIXTURE_TEST(a_full_volume_gets_the_reserve_also_behind_a_refused_write),
        FIXTURE_TEST(a_write_waits_for_a_reader_that_holds_the_write_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
