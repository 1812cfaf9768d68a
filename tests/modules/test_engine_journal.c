/* The journal: reasons that take time or a fault to come about, sampling, and its bounds. */
#include "base/text.h"
#include "catalog/admin/journal_rows.h"
#include "engine/admin/activity.h"
#include "engine/admin/journal.h"
#include "engine/explain.h"
#include "engine/space/sweeps.h"
#include "support/site.h"

enum {
    SIZE = 1000
};

static void miss(struct site *site, const char *key)
{
    struct hit hit;
    site_advance(site, 1);
    assert_site(site, site_lookup(site, key, &hit), STATUS_ABSENT);
}

static void assert_last_lookup(struct site *site, enum outcome outcome, const char *words)
{
    struct buffer rows = buffer_with_limit(SIZE_MAX);
    const struct report_query order = {.kind = REPORT_LOOKUPS, .limit = 1};
    assert_site(site, engine_report(site->engine, &order, &rows, &site->error), STATUS_OK);
    const struct recorded_lookup *lookup = (const struct recorded_lookup *)rows.data;
    assert_int_equal(rows.size, sizeof *lookup);
    assert_string_equal(outcome_name(lookup->outcome), outcome_name(outcome));
    assert_contains(lookup->summary, words);
    buffer_free(&rows);
}

static int64_t run_sql(struct site *site, enum work_kind kind, const char *sql)
{
    const struct query query = {.sql = sql, .mode = QUERY_UNPREPARED, .set_count = 1};
    int64_t result = 0;
    assert_site(site, catalog_run_query(site->catalog, kind, &query, &result, &site->error),
                STATUS_OK);
    return result;
}

static int64_t count_of(struct site *site, const char *rows)
{
    char sql[256];
    text_format(sql, sizeof sql, "SELECT count(*) FROM %s", rows);
    return run_sql(site, WORK_READ, sql);
}

/* `i` in the values counts from 1. */
static void insert_rows(struct site *site, const char *into, const char *values, int count)
{
    char sql[512];
    text_format(sql, sizeof sql,
                "WITH RECURSIVE counted(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counted"
                " WHERE i < %d) INSERT INTO %s SELECT %s FROM counted",
                count, into, values);
    run_sql(site, WORK_WRITE, sql);
}

static void the_latest_removal_is_the_reason_and_has_its_time(void **state)
{
    struct site *site = *state;
    site->settings->cache_max_size_bytes = SIZE * 3 / 2;
    site_restart(site);
    site_save(site, "key", SIZE, 1);
    site_advance(site, 1);
    site_save(site, "other", SIZE, 1);
    assert_int_equal(site_run(site, TASK_EVICT), 1);
    miss(site, "key");
    assert_last_lookup(site, OUTCOME_EVICTED, "to stay within the Storage Budget");

    site_save(site, "key", 1, 1);
    site_advance(site, INT64_C(4102444800000) + HOUR_MS - clock_now(&site->fixture->clock));
    assert_int_equal(site_run(site, TASK_EXPIRE), 2);
    site_advance(site, DAY_MS);
    miss(site, "key");
    assert_last_lookup(site, OUTCOME_EXPIRED, "This key expired on 2100-01-01 at 01:00:00 UTC");
}

static void an_abandoned_upload_is_a_reason(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    site_advance(site, UPLOAD_ABANDONED_MS);
    assert_int_equal(site_run(site, TASK_SWEEP_UPLOADS), 1);
    miss(site, "key");
    assert_last_lookup(site, OUTCOME_ABANDONED, "had an upload that was dropped");
}

static void an_entry_finalized_just_after_a_miss_was_still_uploading(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    site->job.id.bytes[0]++;
    miss(site, "key");
    site->job.id.bytes[0]--;
    site_advance(site, 1);
    assert_site(site, site_write(site, upload, 0, SIZE), STATUS_OK);
    assert_site(site, site_finalize(site, upload, SIZE), STATUS_OK);
    assert_last_lookup(site, OUTCOME_UPLOADING, "still being uploaded");
}

static void a_save_that_starts_after_a_miss_is_not_its_reason(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    miss(site, "finished");
    miss(site, "unfinished");
    site_advance(site, 50);
    site->job.id.bytes[0]++;
    site_save(site, "finished", SIZE, 1);
    assert_site(site, site_reserve(site, "unfinished", &upload), STATUS_OK);
    assert_int_equal(site_run(site, TASK_WRITE_JOURNAL), 2);
    assert_int_equal(metric_value(&site->fixture->metrics, METRIC_MISSED_NEVER_SAVED), 2);
}

static void a_failed_write_is_the_reason_until_the_upload_goes_on(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    for (int64_t offset = 0; offset <= SIZE; offset += SIZE) {
        if (offset > 0) {
            assert_site(site, site_write(site, upload, 0, SIZE), STATUS_OK);
            miss(site, "key");
            assert_last_lookup(site, OUTCOME_UPLOADING, "still being uploaded");
        }
        site->faults.store_is_down = true;
        assert_site(site, site_write(site, upload, offset, SIZE), STATUS_UNAVAILABLE);
        site->faults.store_is_down = false;
        miss(site, "key");
        assert_last_lookup(site, OUTCOME_STORE_FAILED, "the store did not take its bytes");
    }

    site_advance(site, UPLOAD_ABANDONED_MS);
    assert_int_equal(site_run(site, TASK_SWEEP_UPLOADS), 1);
    miss(site, "key");
    assert_last_lookup(site, OUTCOME_STORE_FAILED, "the store did not take its bytes");
}

static void a_failure_is_blamed_on_the_store_or_the_database(void **state)
{
    struct site *site = *state;
    site_save(site, "key", SIZE, 1);
    site->faults.store_is_down = true;
    miss(site, "key");
    assert_last_lookup(site, OUTCOME_STORE_FAILED, "could not be checked in the store: ");

    site->faults.database_is_down = true;
    for (int turn = 0; turn < 3; turn++) {
        miss(site, "key");
        assert_site(
            site,
            engine_step(site->engine, TASK_WRITE_JOURNAL, &(struct progress){0}, &site->error),
            STATUS_UNAVAILABLE);
    }
    site->faults.database_is_down = false;
    assert_last_lookup(site, OUTCOME_DATABASE_FAILED, "The database failed: ");
    assert_int_equal(count_of(site, "cached_lookups"), 4);
    assert_int_equal(run_sql(site, WORK_READ, "SELECT sum(misses) FROM cached_minutes"), 4);
}

static void a_flood_is_sampled_and_leaves_room_for_other_repositories(void **state)
{
    struct site *site = *state;
    const int flood = 2 * SAMPLED_LOOKUPS;
    for (int turn = 0; turn < flood; turn++)
        miss(site, "key");
    site->job.repository = "2";
    miss(site, "key");

    assert_int_equal(site_run(site, TASK_WRITE_JOURNAL), SAMPLED_MISSES_PER_REPOSITORY + 1);
    assert_int_equal(count_of(site, "cached_lookups WHERE repository = '2'"), 1);
    assert_int_equal(run_sql(site, WORK_READ, "SELECT sum(misses) FROM cached_minutes"), flood + 1);
    assert_int_equal(metric_value(&site->fixture->metrics, METRIC_MISSED_UNEXAMINED),
                     flood - SAMPLED_MISSES_PER_REPOSITORY);
}

static void many_repositories_together_are_sampled_too(void **state)
{
    struct site *site = *state;
    char repository[16];
    site->job.repository = repository;
    for (int number = 0; number < SAMPLED_LOOKUPS + 10; number++) {
        text_format(repository, sizeof repository, "%d", number);
        miss(site, "key");
    }
    site->job.repository = "1";
    assert_int_equal(site_run(site, TASK_WRITE_JOURNAL), SAMPLED_LOOKUPS);
}

static void the_oldest_rows_go_once_a_table_is_past_its_bound(void **state)
{
    struct site *site = *state;
    insert_rows(site,
                "cached_lookups (asked_at, outcome, repository, key, version, keys, scopes,"
                " run, workflow, client, summary)",
                "i, 0, CASE WHEN i % 10 = 0 THEN '1' ELSE '2' END, '', '', '', '', '', '', '', ''",
                LOOKUPS_KEPT + 2500);
    insert_rows(site, "cached_removals (removed_at, reason, size, repository, key, version, scope)",
                "i, 1, 0, '2', '', '', ''", REMOVALS_KEPT + 7);
    site_run(site, TASK_TRIM_JOURNAL);
    assert_int_equal(run_sql(site, WORK_READ, "SELECT min(asked_at) FROM cached_lookups"), 2501);
    assert_int_equal(run_sql(site, WORK_READ, "SELECT min(removed_at) FROM cached_removals"), 8);

    miss(site, "key");
    assert_last_lookup(site, OUTCOME_NEVER_SAVED, "no record");
    assert_int_equal(count_of(site, "cached_lookups WHERE repository = '1'"),
                     LOOKUPS_KEPT_PER_REPOSITORY);
}

static void callers_and_totals_are_forgotten_but_not_a_repository_with_entries(void **state)
{
    struct site *site = *state;
    site_save(site, "key", SIZE, 1);
    site->job.owner = "";
    activity_add(site->engine, "1", TOTAL_HITS, 1);
    journal_note_caller(site->engine, &site->job, NULL);
    site_run(site, TASK_WRITE_JOURNAL);
    insert_rows(site, "cached_callers", "'stranger-' || i, '', {now} - i, 'refused', '', 0",
                REFUSED_CALLERS_KEPT + 5);
    assert_int_equal(site_run(site, TASK_TRIM_JOURNAL), 5);
    assert_int_equal(count_of(site, "cached_callers WHERE id = 'stranger-1'"), 1);

    site_advance(site, CALLERS_KEPT_DAYS * DAY_MS + 1);
    site_run(site, TASK_TRIM_JOURNAL);
    assert_int_equal(count_of(site, "cached_minutes"), 0);
    assert_int_equal(count_of(site, "cached_hours"), 0);
    assert_int_equal(count_of(site, "cached_callers"), 1);
}

static void downloads_of_very_many_entries_between_two_writes_are_counted(void **state)
{
    struct site *site = *state;
    struct location location;
    site_save(site, "key", SIZE, 1);
    assert_true(site_entry(site, "key", &location));
    for (int64_t gone = 1; gone < 65000; gone++)
        activity_add_download(site->engine, 100000000 + gone, 100 * MIB);
    activity_add_download(site->engine, location.number, SIZE);
    site_run(site, TASK_WRITE_JOURNAL);

    int64_t counted = 0;
    assert_site(site,
                catalog_run_statement(site->catalog, WORK_READ, &counted, &site->error,
                                      "SELECT sum(downloaded_bytes) FROM cached_hours"
                                      " WHERE repository = $1",
                                      TEXT(site->job.repository)),
                STATUS_OK);
    assert_int_equal(counted, SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(the_latest_removal_is_the_reason_and_has_its_time),
        site_test(an_abandoned_upload_is_a_reason),
        site_test(an_entry_finalized_just_after_a_miss_was_still_uploading),
        site_test(a_save_that_starts_after_a_miss_is_not_its_reason),
        site_test(a_failed_write_is_the_reason_until_the_upload_goes_on),
        site_test(a_failure_is_blamed_on_the_store_or_the_database),
        site_test(a_flood_is_sampled_and_leaves_room_for_other_repositories),
        site_test(many_repositories_together_are_sampled_too),
        site_test(the_oldest_rows_go_once_a_table_is_past_its_bound),
        site_test(downloads_of_very_many_entries_between_two_writes_are_counted),
        site_test(callers_and_totals_are_forgotten_but_not_a_repository_with_entries),
    };
    return run_on_each_database(tests);
}
