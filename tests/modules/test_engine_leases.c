/* Each rule of Merges, leases and holds, at its edge. */
#include "catalog/leases.h"
#include "engine/health/database_health.h"
#include "engine/restore/leases.h"
#include "engine/save/merge.h"
#include "engine/space/sweeps.h"
#include "support/site.h"

enum {
    SIZE = 3000
};

static struct location_id save_due_for_merge(struct site *site)
{
    struct location_id location = site_save(site, "key", SIZE, 3);
    site_advance(site, MERGE_DELAY_MS);
    return location;
}

static bool is_merged(struct site *site)
{
    struct location location;
    assert_true(site_entry(site, "key", &location));
    return location.object == MERGED_OBJECT;
}

static void evict_all(struct site *site)
{
    site->settings->cache_max_size_bytes = 1;
    site_run(site, TASK_KEEP_FREE_SPACE);
    assert_int_equal(site_run(site, TASK_EVICT), 1);
}

static void abandon_a_reader(struct site *site, struct location_id location)
{
    struct transfer transfer;
    assert_site(site, transfer_open(site, location, &transfer), STATUS_OK);
    transfer_close(&transfer);
    site_crash(site);
}

static void one_whole_part_is_never_copied(void **state)
{
    struct site *site = *state;
    struct location_id location = site_save(site, "key", SIZE, 1);
    site_advance(site, HOUR_MS);
    assert_int_equal(site_run(site, TASK_MERGE), 0);
    assert_int_equal(site_run(site, TASK_DROP_PARTS), 0);
    assert_site(site, site_download(site, location), STATUS_OK);
}

static void a_payload_reads_the_same_before_and_after_its_merge(void **state)
{
    struct site *site = *state;
    struct location_id location = site_save(site, "key", SIZE, 3);
    assert_site(site, site_download(site, location), STATUS_OK);
    site_assert_edge(site, MERGE_DELAY_MS, TASK_MERGE);
    assert_int_equal(stored_bytes(site->store), 2 * SIZE);

    site_run(site, TASK_RENEW_LEASES);
    assert_int_equal(site_run(site, TASK_DROP_PARTS), 1);
    assert_int_equal(stored_bytes(site->store), SIZE);
    assert_site(site, site_download(site, location), STATUS_OK);
}

static void parts_wait_for_a_reader_from_before_the_merge_and_for_no_later_one(void **state)
{
    struct site *site = *state;
    struct transfer early;
    struct transfer late;
    struct location_id location = save_due_for_merge(site);
    assert_site(site, transfer_open(site, location, &early), STATUS_OK);
    assert_int_equal(site_run(site, TASK_MERGE), 1);
    site_advance(site, SECOND_MS);
    assert_site(site, transfer_open(site, location, &late), STATUS_OK);

    site_run(site, TASK_RENEW_LEASES);
    assert_int_equal(site_run(site, TASK_DROP_PARTS), 0);
    assert_site(site, transfer_finish(site, &early), STATUS_OK);
    site_run(site, TASK_RENEW_LEASES);
    assert_int_equal(site_run(site, TASK_DROP_PARTS), 1);
    assert_site(site, transfer_finish(site, &late), STATUS_OK);
}

static void a_dead_readers_lease_keeps_parts_for_two_minutes(void **state)
{
    struct site *site = *state;
    abandon_a_reader(site, save_due_for_merge(site));
    site_run(site, TASK_MERGE);
    site_assert_edge(site, LEASE_MS, TASK_DROP_PARTS);
}

static void a_dead_readers_lease_keeps_a_deleted_location_for_two_minutes(void **state)
{
    struct site *site = *state;
    struct location_id location = site_save(site, "key", SIZE, 1);
    abandon_a_reader(site, location);
    assert_site(site, site_delete(site, "key"), STATUS_OK);
    assert_site(site, site_download(site, location), STATUS_ABSENT);
    site_assert_edge(site, LEASE_MS, TASK_REAP);
    assert_int_equal(stored_bytes(site->store), 0);
}

static void a_lease_is_renewed_at_thirty_seconds_and_not_before(void **state)
{
    struct site *site = *state;
    struct transfer transfer;
    assert_site(site, transfer_open(site, site_save(site, "key", SIZE, 3), &transfer), STATUS_OK);
    assert_site(site, site_delete(site, "key"), STATUS_OK);

    site_advance(site, LEASE_RENEWAL_MS);
    site_run(site, TASK_RENEW_LEASES);
    site_advance(site, LEASE_RENEWAL_MS - 1);
    site_run(site, TASK_RENEW_LEASES);
    site_assert_edge(site, LEASE_MS - (LEASE_RENEWAL_MS - 1), TASK_REAP);
    assert_site(site, transfer_finish(site, &transfer), STATUS_ABSENT);
}

static void a_slow_reader_keeps_a_deleted_location_for_as_long_as_it_reads(void **state)
{
    struct site *site = *state;
    struct transfer transfer;
    assert_site(site, transfer_open(site, site_save(site, "key", SIZE, 3), &transfer), STATUS_OK);
    assert_site(site, site_delete(site, "key"), STATUS_OK);
    for (int minute = 0; minute < 20; minute++) {
        site_advance(site, MINUTE_MS);
        site_run(site, TASK_RENEW_LEASES);
        assert_int_equal(site_run(site, TASK_REAP), 0);
    }
    assert_site(site, transfer_finish(site, &transfer), STATUS_OK);
    site_run(site, TASK_RENEW_LEASES);
    assert_int_equal(site_run(site, TASK_REAP), 1);
}

static void readers_share_a_row_until_the_last_has_left(void **state)
{
    struct site *site = *state;
    struct transfer transfers[2];
    struct location_id location = site_save(site, "key", SIZE, 3);
    for (size_t index = 0; index < COUNT_OF(transfers); index++)
        assert_site(site, transfer_open(site, location, &transfers[index]), STATUS_OK);
    assert_int_equal(site_live_leases(site), 1);

    transfer_close(&transfers[0]);
    assert_int_equal(site_run(site, TASK_RENEW_LEASES), 0);
    transfer_close(&transfers[1]);
    assert_int_equal(site_run(site, TASK_RENEW_LEASES), 1);
}

static void die(void *context)
{
    struct site *site = context;
    site->faults.database_is_down = site->faults.store_is_down = true;
}

static void a_dead_workers_merge_is_redone_when_its_lease_expires(void **state)
{
    struct site *site = *state;
    struct location_id location = save_due_for_merge(site);
    site->faults.during_join = die;
    site->faults.context = site;
    assert_site(site, engine_step(site->engine, TASK_MERGE, &(struct progress){0}, &site->error),
                STATUS_UNAVAILABLE);
    site_crash(site);

    assert_false(is_merged(site));
    site_assert_edge(site, LEASE_MS, TASK_MERGE);
    assert_true(is_merged(site));
    assert_site(site, site_download(site, location), STATUS_OK);
}

static void stall_for_a_lease_period(void *context)
{
    site_advance(context, LEASE_MS);
    site_run(context, TASK_RENEW_LEASES);
}

static void a_worker_that_lost_its_lease_publishes_nothing(void **state)
{
    struct site *site = *state;
    save_due_for_merge(site);
    site->faults.during_join = stall_for_a_lease_period;
    site->faults.context = site;
    assert_site(site, engine_step(site->engine, TASK_MERGE, &(struct progress){0}, &site->error),
                STATUS_CONFLICT);
    assert_false(is_merged(site));
    assert_int_equal(stored_bytes(site->store), SIZE);
}

static void take_ten_minutes_while_others_try(void *context)
{
    struct site *site = context;
    for (int minute = 0; minute < 10; minute++) {
        site_advance(site, MINUTE_MS);
        site_run(site, TASK_RENEW_LEASES);
        assert_int_equal(site_run(site, TASK_MERGE), 0);
    }
    assert_site(site, site_delete(site, "key"), STATUS_OK);
    assert_int_equal(site_run(site, TASK_REAP), 0);
}

static void a_long_merge_keeps_its_lease_against_workers_and_deletion(void **state)
{
    struct site *site = *state;
    save_due_for_merge(site);
    site->faults.during_join = take_ten_minutes_while_others_try;
    site->faults.context = site;
    assert_int_equal(site_run(site, TASK_MERGE), 1);
    assert_int_equal(site_run(site, TASK_REAP), 1);
    assert_int_equal(stored_bytes(site->store), 0);
}

static void an_evicted_hit_is_held_for_ten_minutes_after_its_access(void **state)
{
    struct site *site = *state;
    struct hit hit;
    site_save(site, "key", SIZE, 1);
    assert_site(site, site_lookup(site, "key", &hit), STATUS_OK);
    site_advance(site, MINUTE_MS);
    evict_all(site);

    site_advance(site, MINUTE_MS);
    assert_site(site, site_download(site, hit.location), STATUS_OK);
    site_assert_edge(site, HOLD_MS - 2 * MINUTE_MS, TASK_REAP);
    site_run(site, TASK_RENEW_LEASES);
    assert_site(site, site_download(site, hit.location), STATUS_ABSENT);
}

static void an_entry_that_was_never_hit_is_held_only_briefly(void **state)
{
    struct site *site = *state;
    site_save(site, "key", SIZE, 1);
    evict_all(site);
    site_assert_edge(site, LEAST_HOLD_MS, TASK_REAP);
}

static void an_access_that_arrives_after_a_replacement_lengthens_the_hold(void **state)
{
    struct site *site = *state;
    struct hit hit;
    site->settings->allow_overwrite = true;
    site_save(site, "key", SIZE, 1);
    assert_site(site, site_lookup(site, "key", &hit), STATUS_OK);
    struct location_id replacement = site_save(site, "key", SIZE / 2, 1);
    site_run(site, TASK_FLUSH_ACCESSES);

    assert_int_equal(site_usage(site), SIZE / 2);
    assert_site(site, site_download(site, hit.location), STATUS_OK);
    site_assert_edge(site, HOLD_MS, TASK_REAP);
    assert_site(site, site_lookup(site, "key", &hit), STATUS_OK);
    assert_true(location_id_equal(hit.location, replacement));
}

static void a_repeated_access_waits_a_minute_and_then_lengthens_the_hold(void **state)
{
    struct site *site = *state;
    struct hit hit;
    site->settings->allow_overwrite = true;
    site_save(site, "key", SIZE, 1);
    assert_site(site, site_lookup(site, "key", &hit), STATUS_OK);
    assert_int_equal(site_run(site, TASK_FLUSH_ACCESSES), 1);
    site_advance(site, MINUTE_MS - 1);
    assert_site(site, site_lookup(site, "key", &hit), STATUS_OK);
    site_save(site, "key", SIZE, 1);

    site_assert_edge(site, MINUTE_MS, TASK_FLUSH_ACCESSES);
    site_assert_edge(site, HOLD_MS - MINUTE_MS, TASK_REAP);
}

static void check_database(struct site *site, enum status expected)
{
    assert_site(site,
                engine_step(site->engine, TASK_CHECK_DATABASE, &(struct progress){0}, &site->error),
                expected);
}

/* The reader is on another replica, so nothing here renews its lease. */
static void delete_under_a_reader(struct site *site, const char *key)
{
    struct location location;
    struct location_id id = site_save(site, key, SIZE, 1);
    assert_site(site,
                catalog_take_reader_lease(site->catalog, id, 1, LEASE_MS, &location, &site->error),
                STATUS_OK);
    assert_site(site, site_delete(site, key), STATUS_OK);
}

static void after_an_outage_only_what_is_being_read_is_kept_for_long(void **state)
{
    struct site *site = *state;
    delete_under_a_reader(site, "read");
    site_save(site, "unread", SIZE, 1);
    assert_site(site, site_delete(site, "unread"), STATUS_OK);

    site->faults.database_is_down = true;
    check_database(site, STATUS_UNAVAILABLE);
    site_advance(site, 5 * MINUTE_MS);
    faults_clear(&site->faults);
    assert_int_equal(site_run(site, TASK_REAP) + site_run(site, TASK_SWEEP_LEASES), 0);

    check_database(site, STATUS_OK);
    site_assert_edge(site, RECONNECTING_MS, TASK_REAP);
    assert_int_equal(site_run(site, TASK_SWEEP_LEASES), 0);
    check_database(site, STATUS_OK);
    site_assert_edge(site, LEASE_MS - RECONNECTING_MS, TASK_REAP);
}

static void suffer_an_outage(struct site *site, int64_t outage_ms)
{
    check_database(site, STATUS_OK);
    site->faults.database_is_down = true;
    site_advance(site, outage_ms);
    check_database(site, STATUS_UNAVAILABLE);
    faults_clear(&site->faults);
    check_database(site, STATUS_OK);
}

static void outages_neither_shorten_a_lease_nor_keep_a_dead_one_for_ever(void **state)
{
    struct site *site = *state;
    delete_under_a_reader(site, "key");
    for (int round = 0; round < 3; round++) {
        site_advance(site, LEASE_MS / 4);
        suffer_an_outage(site, round * MINUTE_MS + SECOND_MS);
    }
    site_assert_edge(site, LEASE_MS / 4, TASK_REAP);
}

static void an_outage_does_not_count_as_an_uploads_idle_time(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    site_advance(site, MINUTE_MS);
    suffer_an_outage(site, HOUR_MS);
    site_assert_edge(site, UPLOAD_ABANDONED_MS - MINUTE_MS, TASK_SWEEP_UPLOADS);
}

static void a_reader_whose_row_comes_after_the_merge_still_keeps_the_parts(void **state)
{
    struct site *site = *state;
    struct location_id id = save_due_for_merge(site);
    struct lease *lease = NULL;
    struct location location;
    faults_arm(&site->faults, 1, FAULT_REFUSED);
    assert_site(site, lease_take_for_reading(site->engine, id, &lease, &location, &site->error),
                STATUS_OK);
    assert_true(faults_clear(&site->faults));
    assert_int_equal(site_live_leases(site), 0);

    assert_int_equal(site_run(site, TASK_MERGE), 1);
    site_run(site, TASK_RENEW_LEASES);
    assert_int_equal(site_run(site, TASK_DROP_PARTS), 0);
    lease_release(site->engine, lease);
    site_run(site, TASK_RENEW_LEASES);
    assert_int_equal(site_run(site, TASK_DROP_PARTS), 1);
}

static void a_replica_that_starts_with_no_outage_lengthens_no_lease(void **state)
{
    struct site *site = *state;
    delete_under_a_reader(site, "key");
    site_advance(site, LEASE_RENEWAL_MS);
    site_restart(site);
    site_assert_edge(site, LEASE_MS - LEASE_RENEWAL_MS, TASK_REAP);
}

static void a_replica_that_starts_after_an_outage_revives_the_readers_of_others(void **state)
{
    struct site *site = *state;
    const int64_t outages_ms[] = {LEASE_MS - 1, 5 * MINUTE_MS};
    for (size_t index = 0; index < COUNT_OF(outages_ms); index++) {
        delete_under_a_reader(site, "key");
        site_advance(site, outages_ms[index]);
        site_restart(site);
        if (catalog_is_shared(site->catalog)) {
            site_assert_edge(site, LEASE_MS, TASK_REAP);
        } else { /* SQLite has no other replica, so the reader is dead. */
            site_advance(site, 1);
            assert_int_equal(site_run(site, TASK_REAP), 1);
        }
    }
}

static enum status drop_parts_under_a_lock(struct session *session, void *context)
{
    sql_run_bare(session, "SELECT 1 FROM cached_locations {for_update}");
    struct site *site = context;
    struct locations dropped;
    enum status status = catalog_drop_parts(site->catalog, &dropped, &site->error);
    return status == STATUS_OK && dropped.count > 0 ? STATUS_CONFLICT : status;
}

static void dropping_parts_waits_for_no_lock_and_so_cannot_deadlock(void **state)
{
    struct site *site = *state;
    save_due_for_merge(site);
    assert_int_equal(site_run(site, TASK_MERGE), 1);
    if (catalog_is_shared(site->catalog)) /* SQLite has one writer, and no row locks. */
        assert_site(
            site,
            catalog_run(site->catalog, WORK_WRITE, drop_parts_under_a_lock, site, &site->error),
            STATUS_OK);
    assert_int_equal(site_run(site, TASK_DROP_PARTS), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(one_whole_part_is_never_copied),
        site_test(a_payload_reads_the_same_before_and_after_its_merge),
        site_test(parts_wait_for_a_reader_from_before_the_merge_and_for_no_later_one),
        site_test(a_dead_readers_lease_keeps_parts_for_two_minutes),
        site_test(a_dead_readers_lease_keeps_a_deleted_location_for_two_minutes),
        site_test(a_lease_is_renewed_at_thirty_seconds_and_not_before),
        site_test(a_slow_reader_keeps_a_deleted_location_for_as_long_as_it_reads),
        site_test(readers_share_a_row_until_the_last_has_left),
        site_test(a_dead_workers_merge_is_redone_when_its_lease_expires),
        site_test(a_worker_that_lost_its_lease_publishes_nothing),
        site_test(a_long_merge_keeps_its_lease_against_workers_and_deletion),
        site_test(an_evicted_hit_is_held_for_ten_minutes_after_its_access),
        site_test(an_entry_that_was_never_hit_is_held_only_briefly),
        site_test(an_access_that_arrives_after_a_replacement_lengthens_the_hold),
        site_test(a_repeated_access_waits_a_minute_and_then_lengthens_the_hold),
        site_test(after_an_outage_only_what_is_being_read_is_kept_for_long),
        site_test(outages_neither_shorten_a_lease_nor_keep_a_dead_one_for_ever),
        site_test(an_outage_does_not_count_as_an_uploads_idle_time),
        site_test(a_reader_whose_row_comes_after_the_merge_still_keeps_the_parts),
        site_test(a_replica_that_starts_with_no_outage_lengthens_no_lease),
        site_test(a_replica_that_starts_after_an_outage_revives_the_readers_of_others),
        site_test(dropping_parts_waits_for_no_lock_and_so_cannot_deadlock),
    };
    return run_on_each_database(tests);
}
