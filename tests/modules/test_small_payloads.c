/* Payloads that are kept in the database. */
#include "engine/save/small_payloads.h"
#include "support/site.h"

static struct site *compact_site(void **state)
{
    site_store_compactly(*state);
    return *state;
}

static bool is_small(struct site *site, const char *key)
{
    struct location location;
    assert_true(site_entry(site, key, &location));
    return is_in_database(location.object);
}

static void a_small_payload_needs_no_store_and_no_lease(void **state)
{
    struct site *site = compact_site(state);
    struct hit hit;
    struct transfer transfer;
    site->faults.store_is_down = true;
    struct location_id location = site_save(site, "small", SMALL_PAYLOAD_MAX_BYTES, 1);
    assert_site(site, site_lookup(site, "small", &hit), STATUS_OK);
    assert_site(site, transfer_open(site, location, &transfer), STATUS_OK);
    assert_int_equal(site_live_leases(site), 0);
    assert_int_equal(site_usage(site), SMALL_PAYLOAD_MAX_BYTES);

    assert_site(site, site_delete(site, "small"), STATUS_OK);
    assert_site(site, site_download(site, location), STATUS_ABSENT);
    assert_int_equal(site_run(site, TASK_REAP), 1);
    assert_int_equal(site_database_bytes(site), 0);
    assert_site(site, transfer_finish(site, &transfer), STATUS_OK);
    assert_int_equal(metric_value(site->fixture->runtime.metrics, METRIC_STORE_ERRORS), 0);

    faults_clear(&site->faults);
    site_save(site, "larger", SMALL_PAYLOAD_MAX_BYTES + 1, 1);
    assert_false(is_small(site, "larger"));
}

static void past_the_bound_they_go_to_the_store_until_there_is_room_again(void **state)
{
    struct site *site = compact_site(state);
    fixture_set(site->fixture, SETTING_DB_PAYLOADS_MAX_SIZE_BYTES, "250");
    site_restart(site);
    site_save(site, "a", 100, 1);
    site_save(site, "b", 100, 1);
    site_save(site, "c", 100, 1);
    site_restart(site);
    assert_site(site, site_download(site, site_save(site, "d", 100, 1)), STATUS_OK);
    assert_true(is_small(site, "a") && is_small(site, "b"));
    assert_false(is_small(site, "c") || is_small(site, "d"));

    assert_site(site, site_delete(site, "a"), STATUS_OK);
    site_run(site, TASK_REAP);
    site_run(site, TASK_CHECK_DATABASE);
    site_save(site, "e", 100, 1);
    assert_true(is_small(site, "e"));
    site_settle(site);
}

static void an_evicted_one_is_held_for_its_hit_like_any_other(void **state)
{
    struct site *site = compact_site(state);
    site->settings->cache_max_size_bytes = 250;
    site_restart(site);
    struct location_id first = site_save(site, "first", 200, 1);
    assert_site(site, site_lookup(site, "first", &(struct hit){0}), STATUS_OK);
    site_advance(site, SECOND_MS);
    site_save(site, "second", 200, 1);
    site_run(site, TASK_EVICT);
    assert_false(site_has(site, "first"));
    assert_site(site, site_download(site, first), STATUS_OK);

    site_assert_edge(site, HOLD_MS - SECOND_MS, TASK_REAP);
    assert_int_equal(site_database_bytes(site), 200);
}

static void a_first_block_that_is_not_the_whole_payload_moves_to_the_store(void **state)
{
    struct site *site = compact_site(state);
    struct location_id upload;
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, 100), STATUS_OK);
    assert_int_equal(site_database_bytes(site), 100);
    assert_site(site, site_write(site, upload, 100, 50), STATUS_OK);
    assert_site(site, site_finalize(site, upload, 150), STATUS_OK);
    assert_int_equal(site_database_bytes(site), 0);
    assert_site(site, site_download(site, upload), STATUS_OK);
    site_settle(site);
    assert_site(site, site_download(site, upload), STATUS_OK);
}

static void of_two_first_blocks_the_later_goes_to_the_store(void **state)
{
    struct site *site = compact_site(state);
    struct block_target target = {.kind = BLOCK_WHOLE, .size = SIZE_UNKNOWN};
    struct block_writer *writers[2];
    assert_site(site, site_reserve(site, "key", &target.upload), STATUS_OK);
    for (int index = 0; index < 2; index++) {
        assert_site(site, engine_begin_block(site->engine, &target, &writers[index], &site->error),
                    STATUS_OK);
        assert_site(site, site_feed(site, writers[index], target.upload, 0, 100 + index),
                    STATUS_OK);
    }
    for (int index = 0; index < 2; index++)
        assert_site(site, block_commit(writers[index], &site->error), STATUS_OK);
    assert_site(site, site_finalize(site, target.upload, 101), STATUS_OK);
    assert_int_equal(site_database_bytes(site), 0);
    assert_site(site, site_download(site, target.upload), STATUS_OK);
    site_settle(site);
}

static void a_body_of_unknown_size_goes_where_it_turns_out_to_fit(void **state)
{
    struct site *site = compact_site(state);
    const char *const keys[] = {"small", "large"};
    for (int extra = 0; extra < 2; extra++) {
        struct block_target target = {.kind = BLOCK_WHOLE, .size = SIZE_UNKNOWN};
        struct block_writer *writer = NULL;
        const int64_t size = SMALL_PAYLOAD_MAX_BYTES + extra;
        assert_site(site, site_reserve(site, keys[extra], &target.upload), STATUS_OK);
        assert_site(site, engine_begin_block(site->engine, &target, &writer, &site->error),
                    STATUS_OK);
        assert_site(site, site_feed(site, writer, target.upload, 0, 100), STATUS_OK);
        assert_site(site, site_feed(site, writer, target.upload, 100, size - 100), STATUS_OK);
        assert_site(site, block_commit(writer, &site->error), STATUS_OK);
        assert_site(site, site_finalize(site, target.upload, size), STATUS_OK);
        assert_int_equal(is_small(site, keys[extra]), !extra);
        assert_site(site, site_download(site, target.upload), STATUS_OK);
    }
}

static void an_abandoned_upload_takes_its_block_along(void **state)
{
    struct site *site = compact_site(state);
    struct location_id upload;
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, 100), STATUS_OK);
    site_settle(site);
    assert_int_equal(site_database_bytes(site), 0);
}

static void a_damaged_row_is_never_served_and_its_key_can_be_saved_again(void **state)
{
    struct site *site = compact_site(state);
    struct location_id location = site_save(site, "key", 4, 1);
    assert_site(site,
                catalog_run_statement(site->catalog, WORK_WRITE, NULL, &site->error,
                                      "UPDATE cached_small_payloads SET bytes = $1",
                                      BYTES(bytes_of_text("oops"))),
                STATUS_OK);
    assert_site(site, site_download(site, location), STATUS_DAMAGED);
    assert_false(site_has(site, "key"));
    assert_site(site, site_download(site, site_save(site, "key", 4, 1)), STATUS_OK);
    site_settle(site);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(a_small_payload_needs_no_store_and_no_lease),
        site_test(past_the_bound_they_go_to_the_store_until_there_is_room_again),
        site_test(an_evicted_one_is_held_for_its_hit_like_any_other),
        site_test(a_first_block_that_is_not_the_whole_payload_moves_to_the_store),
        site_test(of_two_first_blocks_the_later_goes_to_the_store),
        site_test(a_body_of_unknown_size_goes_where_it_turns_out_to_fit),
        site_test(an_abandoned_upload_takes_its_block_along),
        site_test(a_damaged_row_is_never_served_and_its_key_can_be_saved_again),
    };
    return run_on_each_database(tests);
}
