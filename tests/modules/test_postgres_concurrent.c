/* What the Postgres driver does beyond the catalog's contract. Outages are among the scenarios. */
#include "base/memory.h"
#include "catalog/driver/sql.h"
#include "support/fixture.h"

#include <stdlib.h>

struct rig {
    struct fixture *fixture;
    struct catalog catalog;
    atomic_int runs;
    pthread_barrier_t both_hold_a_row;
    pthread_barrier_t all_are_ready;
    int64_t result;
};

static enum status run_bare(struct rig *rig, enum work_kind kind, const char *sql)
{
    return catalog_run_query(&rig->catalog, kind, &(struct query){.sql = sql, .set_count = 1},
                             &rig->result, &rig->fixture->error);
}

static int64_t ask(struct rig *rig, const char *sql)
{
    assert_ok(run_bare(rig, WORK_READ, sql), &rig->fixture->error);
    return rig->result;
}

static enum status run(struct rig *rig, enum work_kind kind, session_work *work)
{
    return catalog_run(&rig->catalog, kind, work, rig, &rig->fixture->error);
}

static struct rig *rig_open(void **state)
{
    const char *url = getenv("TEST_POSTGRES_URL");
    struct fixture *fixture = *state;

    if (!url)
        skip();
    struct rig *rig = allocate(sizeof *rig);
    rig->fixture = fixture;
    fixture_set(fixture, SETTING_DB_POSTGRES_URL, url);
    assert_ok(postgres_open(&fixture->runtime, &rig->catalog.driver, &fixture->error),
              &fixture->error);
    ask(rig, "DROP TABLE IF EXISTS driver_rows");
    ask(rig, "CREATE TABLE driver_rows (id {integer_key}, amount BIGINT NOT NULL DEFAULT 0)");
    return rig;
}

static void rig_close(struct rig *rig)
{
    rig->catalog.driver->type->close(rig->catalog.driver);
    free(rig);
}

static int open_fixture(void **state)
{
    *state = fixture_open(REAL_CLOCK);
    return 0;
}

static void integers_of_every_type_are_read_exactly(void **state)
{
    static const int64_t numbers[] = {0,         1,       -1,        9999,     10000,
                                      100000000, -120000, INT64_MAX, INT64_MIN};
    struct rig *rig = rig_open(state);
    struct error *error = &rig->fixture->error;

    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        assert_ok(catalog_run_statement(&rig->catalog, WORK_READ, &rig->result, error,
                                        "SELECT sum($1)", INTEGER(numbers[index])),
                  error);
        assert_int_equal(rig->result, numbers[index]);
    }
    assert_int_equal(ask(rig, "SELECT -2::smallint"), -2);
    assert_int_equal(ask(rig, "SELECT -70000"), -70000);
    assert_int_equal(ask(rig, "SELECT 1 < 2"), 1);
    assert_int_equal(ask(rig, "SELECT sum(id) FROM driver_rows"), 0);
    rig_close(rig);
}

enum {
    PADDED_ROWS = 2000,
    PADDING_BYTES = 8192
};

static enum status write_padded_rows(struct session *session, void *context)
{
    static const char padding[PADDING_BYTES];
    (void)context;
    for (int row = 0; row < PADDED_ROWS; row++)
        sql_write(session, "INSERT INTO driver_rows VALUES ($1, length($2))", INTEGER(row),
                  BYTES(BYTES_OF(padding)));
    return STATUS_OK;
}

static void a_batch_larger_than_the_sockets_buffers_goes_through(void **state)
{
    struct rig *rig = rig_open(state);
    assert_ok(catalog_run(&rig->catalog, WORK_WRITE, write_padded_rows, NULL, &rig->fixture->error),
              &rig->fixture->error);
    assert_int_equal(ask(rig, "SELECT sum(amount) FROM driver_rows"), PADDED_ROWS * PADDING_BYTES);
    rig_close(rig);
}

static void the_sets_after_the_first_that_gives_a_row_are_not_run(void **state)
{
    struct rig *rig = rig_open(state);
    const struct value divisors[] = {INTEGER(50), INTEGER(4), INTEGER(2), INTEGER(0)};
    struct query query = {"SELECT 100 / $1 WHERE 100 / $1 > 10 LIMIT 1", QUERY_FIRST, divisors, 1,
                          COUNT_OF(divisors)};

    assert_ok(
        catalog_run_query(&rig->catalog, WORK_READ, &query, &rig->result, &rig->fixture->error),
        &rig->fixture->error);
    assert_int_equal(rig->result, 25);
    rig_close(rig);
}

enum {
    ASKERS = 24,
    TURNS = 12,
    NO_ROW = -1,
};

struct asker {
    struct rig *rig;
    pthread_t thread;
    int64_t number;
    int64_t quotient;
    int64_t started_at; /* of the statement, in microseconds */
    int64_t starts[TURNS];
    bool divides_by_zero;
    bool gave_up;
    int wrong_answers;
};

static void read_quotient(struct session *session, void *context)
{
    struct asker *asker = context;

    asker->quotient = sql_integer(session, 0);
    asker->started_at = sql_integer(session, 1);
}

#define QUOTIENT(sign)                                                                   \
    "SELECT " sign "$1 / $2, (extract(epoch FROM statement_timestamp()) * 1e6)::bigint " \
    "FROM pg_sleep(0.001) WHERE $2 < 3"

/* With either of two statements and up to four sets, of which the third is the first with a row. */
static void *keep_asking(void *context)
{
    struct asker *asker = context;
    bool negates = asker->number % 3 == 0;

    pthread_barrier_wait(&asker->rig->all_are_ready);
    for (int turn = 0; turn < TURNS; turn++) {
        int64_t dividend = 2 * (asker->number * TURNS + turn + 1);
        struct value sets[4][2];
        size_t set_count = asker->divides_by_zero ? 3 : 1 + (asker->number + turn) % COUNT_OF(sets);
        struct error error;

        for (size_t set = 0; set < set_count; set++) {
            sets[set][0] = INTEGER(dividend);
            sets[set][1] = INTEGER(asker->divides_by_zero ? 0 : 4 - set);
        }
        const struct finding finding = {
            {negates ? QUOTIENT("-") : QUOTIENT(""), QUERY_FIRST, sets[0], 2, set_count},
            read_quotient,
            asker,
            .is_brief = true};
        asker->quotient = NO_ROW;
        enum status status = catalog_find(&asker->rig->catalog, &finding, &error);
        int64_t expected = set_count < 3 ? NO_ROW : (negates ? -dividend : dividend) / 2;
        asker->wrong_answers += asker->divides_by_zero
                                    ? status == STATUS_OK || !strstr(error.message, "by zero")
                                    : status != STATUS_OK || asker->quotient != expected;
        asker->starts[turn] = asker->started_at;
    }
    return NULL;
}

static void ask_at_once(struct rig *rig, struct asker askers[ASKERS], void *(*behaviour)(void *))
{
    pthread_barrier_init(&rig->all_are_ready, NULL, ASKERS);
    for (int index = 0; index < ASKERS; index++) {
        askers[index].rig = rig;
        askers[index].number = index;
        assert_int_equal(pthread_create(&askers[index].thread, NULL, behaviour, &askers[index]), 0);
    }
    for (int index = 0; index < ASKERS; index++)
        pthread_join(askers[index].thread, NULL);
    for (int index = 0; index < ASKERS; index++)
        assert_int_equal(askers[index].wrong_answers, 0);
}

static bool shared_a_statement(const struct asker *one, const struct asker *other)
{
    for (int pair = 0; pair < TURNS * TURNS; pair++) {
        int64_t start = one->starts[pair / TURNS];

        if (start != 0 && start == other->starts[pair % TURNS])
            return true;
    }
    return false;
}

static void findings_share_statements_and_each_gets_its_own_row(void **state)
{
    struct rig *rig = rig_open(state);
    struct asker askers[ASKERS] = {0};
    int shared = 0;

    ask_at_once(rig, askers, keep_asking);
    for (int one = 0; one < ASKERS; one++)
        for (int other = 0; other < one; other++)
            shared += shared_a_statement(&askers[one], &askers[other]);
    assert_true(shared > 0);
    rig_close(rig);
}

static void a_finding_that_is_refused_fails_no_other(void **state)
{
    struct rig *rig = rig_open(state);
    struct asker askers[ASKERS] = {[1].divides_by_zero = true};

    ask_at_once(rig, askers, keep_asking);
    rig_close(rig);
}

#define STALL(seconds) "SELECT $1 FROM pg_sleep(" #seconds ")"

static void *ask_in_vain(void *context)
{
    struct asker *asker = context;
    const struct value number = INTEGER(asker->number);
    const struct finding finding = {
        {asker->number % 2 ? STALL(60) : STALL(61), QUERY_FIRST, &number, 1, 1},
        read_quotient,
        asker,
        .is_brief = true};
    struct error error;

    pthread_barrier_wait(&asker->rig->all_are_ready);
    asker->wrong_answers = catalog_find(&asker->rig->catalog, &finding, &error) == STATUS_OK;
    asker->gave_up = !asker->wrong_answers && strstr(error.message, "its turn");
    return NULL;
}

/* Those who queue have two statements, so half of them would start a whole timeout late. */
static void findings_do_not_wait_out_one_stalled_statement_after_another(void **state)
{
    fixture_set(*state, SETTING_DB_POSTGRES_TIMEOUT_SECONDS, "1");
    struct rig *rig = rig_open(state);
    struct asker askers[ASKERS] = {0};
    int gave_up = 0;

    ask_at_once(rig, askers, ask_in_vain);
    for (int index = 0; index < ASKERS; index++)
        gave_up += askers[index].gave_up;
    assert_in_range(gave_up, 1, ASKERS - 1);
    rig_close(rig);
}

static void a_plan_is_used_again_but_not_for_ever(void **state)
{
    static const char sql[] = "SELECT driver_plan_number()";
    struct rig *rig = rig_open(state);

    /* Said to be immutable, so it is called when a plan is made, and not when one is run. */
    ask(rig, "CREATE OR REPLACE FUNCTION driver_plan_number() RETURNS bigint IMMUTABLE"
             " LANGUAGE plpgsql AS 'BEGIN RETURN random() * 1e15; END'");
    int64_t first = ask(rig, sql);
    assert_int_equal(ask(rig, sql), first);
    await_condition(ask(rig, sql) != first);
    rig_close(rig);
}

static enum status insert_then_divide(struct session *session, void *context)
{
    struct rig *rig = context;

    sql_run_bare(session, "INSERT INTO driver_rows VALUES (1)");
    sql_run(session, "SELECT 1 / $1", INTEGER(rig->runs++));
    return STATUS_OK;
}

static void a_statement_that_fails_rolls_back_and_can_be_run_again(void **state)
{
    struct rig *rig = rig_open(state);
    struct error *error = &rig->fixture->error;

    assert_status(run(rig, WORK_PATIENT_WRITE, insert_then_divide), STATUS_UNAVAILABLE, error);
    assert_contains(error->message, "division by zero");
    assert_int_equal(ask(rig, "SELECT count(*) FROM driver_rows"), 0);
    assert_ok(run(rig, WORK_WRITE, insert_then_divide), error);
    assert_int_equal(ask(rig, "SELECT count(*) FROM driver_rows"), 1);
    rig_close(rig);
}

/* Run by run, a second row is new, new again, and then taken. */
static enum status write_without_waiting(struct session *session, void *context)
{
    static const char insert_sql[] = "INSERT INTO driver_rows VALUES ($1)";
    struct rig *rig = context;
    int run = rig->runs++;

    sql_write(session, insert_sql, INTEGER(10 + run));
    rig->result = sql_run(session, "UPDATE driver_rows SET amount = 1 WHERE id >= $1", INTEGER(10));
    sql_write(session, insert_sql, INTEGER(run % 2));
    return STATUS_OK;
}

static void a_deferred_write_runs_in_its_turn_and_its_failure_undoes_the_work(void **state)
{
    struct rig *rig = rig_open(state);
    struct error *error = &rig->fixture->error;

    for (int64_t rows = 1; rows <= 2; rows++) {
        assert_ok(run(rig, WORK_WRITE, write_without_waiting), error);
        assert_int_equal(rig->result, rows);
    }
    assert_status(run(rig, WORK_WRITE, write_without_waiting), STATUS_UNAVAILABLE, error);
    assert_contains(error->message, "duplicate key");
    assert_int_equal(rig->runs, 3);
    assert_int_equal(ask(rig, "SELECT count(*) FROM driver_rows"), 4);
    rig_close(rig);
}

/* The first is waited for, since it prepares the statement. */
static enum status write_twice_and_refuse(struct session *session, void *context)
{
    struct rig *rig = context;

    rig->runs++;
    for (int turn = 0; turn < 2; turn++)
        sql_write(session, "INSERT INTO driver_rows VALUES ($1)", INTEGER(1));
    return sql_fail(session, STATUS_CONFLICT, "the work thinks better of it");
}

static void a_deferred_write_that_fails_behind_a_rollback_costs_no_connection(void **state)
{
    struct rig *rig = rig_open(state);
    int64_t backend = ask(rig, "SELECT pg_backend_pid()");

    assert_status(run(rig, WORK_WRITE, write_twice_and_refuse), STATUS_CONFLICT,
                  &rig->fixture->error);
    assert_int_equal(rig->runs, 1);
    assert_int_equal(ask(rig, "SELECT pg_backend_pid()"), backend);
    assert_int_equal(ask(rig, "SELECT count(*) FROM driver_rows"), 0);
    rig_close(rig);
}

static enum status lose_the_connection_once(struct session *session, void *context)
{
    struct rig *rig = context;

    sql_run_bare(session, "INSERT INTO driver_rows VALUES (1)");
    if (rig->runs++ == 0)
        sql_run_bare(session, "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(1)");
    return STATUS_OK;
}

static void work_that_loses_its_connection_runs_again_on_another(void **state)
{
    struct rig *rig = rig_open(state);

    assert_ok(run(rig, WORK_WRITE, lose_the_connection_once), &rig->fixture->error);
    assert_int_equal(rig->runs, 2);
    assert_int_equal(ask(rig, "SELECT count(*) FROM driver_rows"), 1);
    rig_close(rig);
}

static enum status lock_both_rows(struct session *session, void *context)
{
    static const char sql[] = "UPDATE driver_rows SET amount = amount + 1 WHERE id = $1";
    struct rig *rig = context;
    int turn = rig->runs++;

    sql_run_bare(session, "SET LOCAL deadlock_timeout = 20");
    sql_run(session, sql, INTEGER(turn % 2));
    if (turn < 2)
        pthread_barrier_wait(&rig->both_hold_a_row);
    sql_run(session, sql, INTEGER(1 - turn % 2));
    return STATUS_OK;
}

static void *run_rival(void *context)
{
    struct rig *rig = context;
    struct error error;

    REQUIRE(catalog_run(&rig->catalog, WORK_WRITE, lock_both_rows, rig, &error) == STATUS_OK);
    return NULL;
}

static void the_loser_of_a_deadlock_runs_again(void **state)
{
    struct rig *rig = rig_open(state);
    pthread_t rival;

    ask(rig, "INSERT INTO driver_rows VALUES (0), (1)");
    pthread_barrier_init(&rig->both_hold_a_row, NULL, 2);
    assert_int_equal(pthread_create(&rival, NULL, run_rival, rig), 0);
    assert_ok(run(rig, WORK_WRITE, lock_both_rows), &rig->fixture->error);
    pthread_join(rival, NULL);
    assert_true(rig->runs > 2);
    assert_int_equal(ask(rig, "SELECT sum(amount) FROM driver_rows"), 4);
    rig_close(rig);
}

static void a_bad_url_is_refused_without_showing_its_password(void **state)
{
    static const char *const urls[] = {
        "user:s3cret@127.0.0.1/cache",
        "postgres://user:s3cret%zz@127.0.0.1/cache",
        "postgres://user:my@s3cret@127.0.0.1/cache",
        "postgres://user:s3cret/x@127.0.0.1/cache",
        "postgres://user:s3cret@127.0.0.1/cache?colour=blue",
    };
    struct fixture *fixture = *state;

    for (size_t index = 0; index < COUNT_OF(urls); index++) {
        struct driver *driver;

        fixture_set(fixture, SETTING_DB_POSTGRES_URL, urls[index]);
        assert_status(postgres_open(&fixture->runtime, &driver, &fixture->error), STATUS_INVALID,
                      &fixture->error);
        assert_contains(fixture->error.message, "DB_POSTGRES_URL");
        assert_null(strstr(fixture->error.message, "s3cret"));
    }
}

#define driver_test(test) cmocka_unit_test_setup_teardown(test, open_fixture, fixture_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        driver_test(integers_of_every_type_are_read_exactly),
        driver_test(a_batch_larger_than_the_sockets_buffers_goes_through),
        driver_test(the_sets_after_the_first_that_gives_a_row_are_not_run),
        driver_test(findings_share_statements_and_each_gets_its_own_row),
        driver_test(a_finding_that_is_refused_fails_no_other),
        driver_test(findings_do_not_wait_out_one_stalled_statement_after_another),
        driver_test(a_plan_is_used_again_but_not_for_ever),
        driver_test(a_statement_that_fails_rolls_back_and_can_be_run_again),
        driver_test(a_deferred_write_runs_in_its_turn_and_its_failure_undoes_the_work),
        driver_test(a_deferred_write_that_fails_behind_a_rollback_costs_no_connection),
        driver_test(work_that_loses_its_connection_runs_again_on_another),
        driver_test(the_loser_of_a_deadlock_runs_again),
        driver_test(a_bad_url_is_refused_without_showing_its_password),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
