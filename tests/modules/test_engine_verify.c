/* The pace of the background pass, and how payloads without checksums gain them. */
#include "catalog/driver/sql.h"
#include "engine/health/verify.h"
#include "engine/verify.h"
#include "support/site.h"

static void forget_checksums(struct site *site, int64_t from_position)
{
    assert_site(site,
                catalog_run_statement(site->catalog, WORK_WRITE, NULL, &site->error,
                                      "DELETE FROM cached_checksums WHERE position >= $1",
                                      INTEGER(from_position)),
                STATUS_OK);
}

static struct verification verify(struct site *site)
{
    struct verification verification = {0};
    assert_site(site, engine_verify(site->engine, &verification, &site->error), STATUS_OK);
    assert_true(verification.is_done);
    return verification;
}

static void the_pass_rests_for_its_interval(void **state)
{
    struct site *site = *state;
    site_save(site, "key", 1000, 1);
    assert_int_equal(site_run(site, TASK_VERIFY), 1);
    site_assert_edge(site, DAY_MS + VERIFY_STEP_MS, TASK_VERIFY);

    site->settings->verify_interval_hours = 0;
    site_advance(site, 2 * DAY_MS);
    assert_int_equal(site_run(site, TASK_VERIFY), 0);
}

static void the_pass_goes_on_within_a_payload_after_a_pause_and_a_restart(void **state)
{
    struct site *site = *state;
    site_save(site, "large", 33 * MIB, 1);
    assert_int_equal(site_run(site, TASK_VERIFY), 0);
    site_restart(site);
    site_assert_edge(site, VERIFY_STEP_MS, TASK_VERIFY);
}

static void the_pass_heals_an_entry_whose_bytes_are_gone(void **state)
{
    struct site *site = *state;
    site_damage(site, site_save(site, "gone", 3000, 3));
    site_save(site, "sound", 3000, 3);
    assert_int_equal(site_run(site, TASK_VERIFY), 2);
    assert_false(site_has(site, "gone"));
    assert_true(site_has(site, "sound"));
}

static void a_store_that_fails_costs_no_entry(void **state)
{
    struct site *site = *state;
    site_save(site, "key", 1000, 1);
    site->faults.store_is_down = true;
    assert_int_equal(verify(site).unreadable, 1);
    site->faults.store_is_down = false;
    assert_true(site_has(site, "key"));
}

static void only_the_bytes_that_lack_checksums_gain_them(void **state)
{
    struct site *site = *state;
    struct location_id id = site_save(site, "key", 3 * MIB, 3);
    forget_checksums(site, MIB);
    assert_int_equal(verify(site).gained_bytes, 2 * MIB);
    assert_int_equal(verify(site).gained_bytes, 0);
    assert_site(site, site_download(site, id), STATUS_OK);
}

static void a_merge_first_gains_checksums(void **state)
{
    struct site *site = *state;
    site_save(site, "key", 3000, 3);
    forget_checksums(site, 0);
    site_advance(site, MINUTE_MS);
    assert_int_equal(site_run(site, TASK_MERGE), 1);
    assert_int_equal(verify(site).gained_bytes, 0);
}

static void checksums_go_with_their_upload_and_their_location(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    site_save(site, "deleted", 3000, 3);
    assert_site(site, site_delete(site, "deleted"), STATUS_OK);
    assert_site(site, site_reserve(site, "abandoned", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, 1000), STATUS_OK);
    site_settle(site);

    int64_t rows = -1;
    const struct query count = {.sql = "SELECT (SELECT count(*) FROM cached_checksums)"
                                       " + (SELECT count(*) FROM cached_part_checksums)",
                                .set_count = 1};
    assert_site(site, catalog_run_query(site->catalog, WORK_READ, &count, &rows, &site->error),
                STATUS_OK);
    assert_int_equal(rows, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(the_pass_rests_for_its_interval),
        site_test(the_pass_goes_on_within_a_payload_after_a_pause_and_a_restart),
        site_test(the_pass_heals_an_entry_whose_bytes_are_gone),
        site_test(a_store_that_fails_costs_no_entry),
        site_test(only_the_bytes_that_lack_checksums_gain_them),
        site_test(a_merge_first_gains_checksums),
        site_test(checksums_go_with_their_upload_and_their_location),
    };
    return run_on_each_database(tests);
}
