/* Writes that share a commit on SQLite, when one of them fails. */
#include "base/text.h"
#include "catalog/rows.h"
#include "catalog/usage.h"
#include "support/fixture.h"

#include <pthread.h>
#include <unistd.h>

/* For a thread to join the queue: on a slow machine fewer share a commit, and the tests pass. */
#define A_WHILE_MS 30

enum {
    WRITERS = 4
};

struct writer {
    session_work *work;
    enum status expected;

    struct catalog *catalog;
    const char *reserve_path;
    pthread_t thread;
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
    sleep_ms((int64_t)WRITERS * A_WHILE_MS);
    return add_a_byte(session, context);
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
        return sql_fail(session, STATUS_NO_SPACE, "the volume is full");
    return add_a_byte(session, context);
}

static void *run_writer(void *context)
{
    struct writer *writer = context;
    writer->status = catalog_run(writer->catalog, WORK_WRITE, writer->work, writer, &writer->error);
    return NULL;
}

/* All but the first share a commit. Returns the bytes that they added. */
static int64_t write_together(struct fixture *fixture, struct writer writers[WRITERS])
{
    struct catalog *catalog = NULL;
    char reserve_path[1024];
    int64_t bytes = 0;
    assert_ok(catalog_open(&fixture->runtime, &catalog, &fixture->error), &fixture->error);
    text_format(reserve_path, sizeof reserve_path, "%s-reserve", fixture->settings.db_sqlite_path);
    assert_int_equal(access(reserve_path, F_OK), 0);

    for (struct writer *writer = writers; writer < writers + WRITERS; writer++) {
        writer->catalog = catalog;
        writer->reserve_path = reserve_path;
        assert_int_equal(pthread_create(&writer->thread, NULL, run_writer, writer), 0);
        sleep_ms(A_WHILE_MS);
    }
    for (struct writer *writer = writers; writer < writers + WRITERS; writer++) {
        pthread_join(writer->thread, NULL);
        writer->reserve_path = NULL;
    }
    assert_ok(catalog_usage(catalog, "", &bytes, &fixture->error), &fixture->error);
    catalog_close(catalog);
    for (struct writer *writer = writers; writer < writers + WRITERS; writer++)
        assert_status(writer->status, writer->expected, &writer->error);
    return bytes;
}

static void a_refused_write_is_undone_and_the_others_count_once(void **state)
{
    struct writer writers[WRITERS] = {{.work = keep_the_others_waiting},
                                      {.work = add_a_byte},
                                      {.work = think_better_of_it, .expected = STATUS_EXISTS},
                                      {.work = add_a_byte}};
    assert_int_equal(write_together(*state, writers), 3);
    assert_string_equal(writers[2].error.message, "refused");
}

static void a_full_volume_gets_the_reserve_also_behind_a_refused_write(void **state)
{
    struct writer writers[WRITERS] = {{.work = keep_the_others_waiting},
                                      {.work = think_better_of_it, .expected = STATUS_EXISTS},
                                      {.work = need_the_reserve},
                                      {.work = add_a_byte}};
    assert_int_equal(write_together(*state, writers), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_refused_write_is_undone_and_the_others_count_once),
        FIXTURE_TEST(a_full_volume_gets_the_reserve_also_behind_a_refused_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
