/* Healing, abandoned Uploads, Orphaned Storage, the marker and reboots. */
#include "catalog/installation.h"
#include "engine/save/merge.h"
#include "engine/space/sweeps.h"
#include "support/site.h"

enum {
    SIZE = 3000
};

static void a_dangling_entry_gives_way_to_the_next_match(void **state)
{
    struct site *site = *state;
    struct hit hit;
    struct location_id oldest = site_save(site, "key-1", SIZE, 1);
    site_damage(site, site_save(site, "key-2", SIZE, 1));
    site_damage(site, site_save(site, "key-3", SIZE, 3));

    assert_site(site, site_lookup(site, "key-", &hit), STATUS_OK);
    assert_true(location_id_equal(hit.location, oldest));
    assert_int_equal(site_usage(site), SIZE);
    assert_int_equal(site_run(site, TASK_REAP), 2);
    assert_int_equal(stored_bytes(site->store), SIZE);
}

static void a_reservation_a_download_and_a_merge_each_heal(void **state)
{
    struct site *site = *state;
    site_damage(site, site_save(site, "key", SIZE, 3));
    struct location_id location = site_save(site, "key", SIZE, 3);

    site_damage(site, location);
    assert_site(site, site_download(site, location), STATUS_ABSENT);
    assert_false(site_has(site, "key"));

    site_damage(site, site_save(site, "key", SIZE, 3));
    site_advance(site, MERGE_DELAY_MS);
    assert_site(site, engine_step(site->engine, TASK_MERGE, &(struct progress){0}, &site->error),
                STATUS_ABSENT);
    assert_false(site_has(site, "key"));
}

static void a_store_that_cannot_tell_gives_a_miss_and_loses_nothing(void **state)
{
    struct site *site = *state;
    struct hit hit;
    site_save(site, "key", SIZE, 1);
    site->faults.store_is_down = true;
    assert_site(site, site_lookup(site, "key", &hit), STATUS_ABSENT);
    assert_site(site, site_reserve(site, "key", &hit.location), STATUS_EXISTS);
    assert_int_equal(metric_value(&site->fixture->metrics, METRIC_MISSES), 1);
    assert_int_equal(metric_value(&site->fixture->metrics, METRIC_STORE_ERRORS), 2);

    faults_clear(&site->faults);
    assert_site(site, site_lookup(site, "key", &hit), STATUS_OK);
}

static void a_reader_that_outlived_its_parts_does_not_heal_the_merged_entry(void **state)
{
    struct site *site = *state;
    struct transfer stalled;
    assert_site(site, transfer_open(site, site_save(site, "key", SIZE, 3), &stalled), STATUS_OK);
    site_advance(site, HOUR_MS);
    assert_int_equal(site_run(site, TASK_MERGE) + site_run(site, TASK_DROP_PARTS), 2);
    assert_site(site, transfer_finish(site, &stalled), STATUS_ABSENT);
    assert_site(site, site_lookup(site, "key", &(struct hit){0}), STATUS_OK);
}

static void an_idle_upload_is_taken_over_at_two_minutes(void **state)
{
    struct site *site = *state;
    struct location_id idle;
    struct location_id successor;
    assert_site(site, site_reserve(site, "key", &idle), STATUS_OK);
    site_advance(site, MINUTE_MS);
    assert_site(site, site_write(site, idle, 0, SIZE), STATUS_OK);

    site_advance(site, UPLOAD_TAKEOVER_MS - 1);
    assert_site(site, site_reserve(site, "key", &successor), STATUS_EXISTS);
    site_advance(site, 1);
    assert_site(site, site_reserve(site, "key", &successor), STATUS_OK);
    assert_site(site, site_write(site, idle, 0, SIZE), STATUS_ABSENT);
    assert_site(site, site_finalize(site, idle, SIZE), STATUS_ABSENT);
    assert_int_equal(stored_bytes(site->store), 0);
}

static struct block_writer *begin_block(struct site *site, struct location_id upload, int64_t size)
{
    struct block_writer *writer = NULL;
    const struct block_target target = {upload, BLOCK_RANGE, NULL, 0, .size = size};
    assert_site(site, engine_begin_block(site->engine, &target, &writer, &site->error), STATUS_OK);
    return writer;
}

static void streaming_bytes_keep_an_upload_until_it_is_swept_at_ten_minutes(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    struct block_writer *writer = begin_block(site, upload, SIZE);
    for (int minute = 0; minute < 15; minute++) {
        site_advance(site, MINUTE_MS);
        assert_site(site, block_write(writer, bytes_of_text("x"), &site->error), STATUS_OK);
        assert_site(site, site_reserve(site, "key", &(struct location_id){0}), STATUS_EXISTS);
    }
    site_assert_edge(site, UPLOAD_ABANDONED_MS, TASK_SWEEP_UPLOADS);
    assert_contains(fixture_log(site->fixture), "cache.test");
    assert_site(site, block_write(writer, bytes_of_text("x"), &site->error), STATUS_ABSENT);
    block_abort(writer);
    assert_int_equal(stored_bytes(site->store), 0);
}

static void a_retry_still_in_flight_at_finalize_changes_nothing(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, 5), STATUS_OK);
    struct block_writer *retry = begin_block(site, upload, 5);
    assert_site(site, block_write(retry, bytes_of_text("other"), &site->error), STATUS_OK);

    for (int repeat = 0; repeat < 2; repeat++)
        assert_site(site, site_finalize(site, upload, 5), STATUS_OK);
    assert_site(site, block_commit(retry, &site->error), STATUS_ABSENT);
    assert_site(site, site_download(site, upload), STATUS_OK);
    assert_int_equal(stored_bytes(site->store), 5);
}

struct overtaken_upload {
    struct site *site;
    struct location_id upload;
};

static void retry_block(void *context)
{
    const struct overtaken_upload *overtaken = context;
    assert_site(overtaken->site, site_write(overtaken->site, overtaken->upload, 0, SIZE),
                STATUS_OK);
}

static void finalize_upload(void *context)
{
    const struct overtaken_upload *overtaken = context;
    assert_site(overtaken->site, site_finalize(overtaken->site, overtaken->upload, SIZE),
                STATUS_OK);
}

/* The connection breaks as the block is recorded, and the client goes on before it is back. */
static void overtake_a_block(struct site *site, void (*overtake)(void *context))
{
    struct overtaken_upload overtaken = {.site = site};
    assert_site(site, site_reserve(site, "key", &overtaken.upload), STATUS_OK);
    site->faults.between_runs = overtake;
    site->faults.context = &overtaken;
    /* After reading the Upload, and creating, filling and committing the Part. */
    faults_arm(&site->faults, 5, FAULT_RUN_TWICE);
    site_write(site, overtaken.upload, 0, SIZE);
    assert_true(faults_clear(&site->faults));

    finalize_upload(&overtaken);
    assert_site(site, site_download(site, overtaken.upload), STATUS_OK);
    assert_int_equal(stored_bytes(site->store), SIZE);
}

static void a_block_recorded_twice_does_not_displace_the_retry_that_came_between(void **state)
{
    overtake_a_block(*state, retry_block);
}

static void a_block_recorded_twice_keeps_its_part_if_a_finalize_came_between(void **state)
{
    overtake_a_block(*state, finalize_upload);
}

/* An Upload with one block, which is overtaken just before the second call from now. */
static void prepare_race(struct overtaken_upload *overtaken, void (*overtake)(void *context))
{
    struct site *site = overtaken->site;
    assert_site(site, site_reserve(site, "key", &overtaken->upload), STATUS_OK);
    retry_block(overtaken);
    site->faults.before_runs = overtake;
    site->faults.context = overtaken;
    faults_arm(&site->faults, 2, FAULT_RUN_TWICE);
}

static void a_finalize_reads_the_blocks_again_if_a_retry_has_replaced_one(void **state)
{
    struct site *site = *state;
    struct overtaken_upload overtaken = {.site = site};
    prepare_race(&overtaken, retry_block);
    assert_site(site, site_finalize(site, overtaken.upload, SIZE), STATUS_OK);
    assert_true(faults_clear(&site->faults));
    assert_site(site, site_download(site, overtaken.upload), STATUS_OK);
}

static void a_refused_block_deletes_no_byte_of_an_upload_that_was_finalized_first(void **state)
{
    struct site *site = *state;
    struct overtaken_upload overtaken = {.site = site};
    site->settings->cache_repository_max_size_bytes = SIZE;
    prepare_race(&overtaken, finalize_upload);
    assert_site(site, site_write(site, overtaken.upload, SIZE, 1), STATUS_TOO_LARGE);
    assert_true(faults_clear(&site->faults));
    assert_site(site, site_download(site, overtaken.upload), STATUS_OK);
}

static void plant_part(struct site *site, struct location_id location)
{
    struct store_writer *writer = NULL;
    assert_site(site, store_create(site->store, location, 42, &writer, &site->error), STATUS_OK);
    assert_site(site, store_append(writer, bytes_of_text("stray"), &site->error), STATUS_OK);
    assert_site(site, store_commit(writer, &site->error), STATUS_OK);
}

static void only_orphaned_storage_is_swept_and_only_after_the_grace_period(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    struct location_id whole = site_save(site, "whole", SIZE, 1);
    struct location_id unmerged = site_save(site, "unmerged", SIZE, 3);
    assert_site(site, site_reserve(site, "upload", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, SIZE), STATUS_OK);
    plant_part(site, (struct location_id){{1}});
    plant_part(site, whole);

    /* The files are a little younger than the stopped clock. */
    site_advance(site, DAY_MS - SECOND_MS);
    assert_int_equal(site_run(site, TASK_SWEEP_ORPHANS), 0);
    site_advance(site, 5 * MINUTE_MS);
    assert_int_equal(site_run(site, TASK_SWEEP_ORPHANS), 2);
    assert_int_equal(stored_bytes(site->store), 3 * SIZE);
    assert_site(site, site_download(site, whole), STATUS_OK);
    assert_site(site, site_download(site, unmerged), STATUS_OK);
}

static void a_folder_that_cannot_be_deleted_does_not_end_the_sweep(void **state)
{
    struct site *site = *state;
    struct progress progress = {0};
    for (uint8_t folder = 1; folder <= 3; folder++)
        plant_part(site, (struct location_id){{folder}});
    site_advance(site, 2 * DAY_MS);

    /* After reading the marker, comparing it with other replicas', the walk and one query. */
    faults_arm(&site->faults, 4 + catalog_is_shared(site->catalog), FAULT_REFUSED);
    assert_site(site, engine_step(site->engine, TASK_SWEEP_ORPHANS, &progress, &site->error),
                STATUS_UNAVAILABLE);
    assert_contains(site->error.message, "injected fault");
    assert_int_equal(progress.items, 2);
}

static void another_databases_store_is_left_alone_unless_adopted(void **state)
{
    struct site *site = *state;
    site_damage(site, site_save(site, "key", SIZE, 1));
    assert_site(
        site,
        store_write_marker(site->store, bytes_of_text("actions-cached 0123 4567\n"), &site->error),
        STATUS_OK);
    assert_site(site, site_lookup(site, "key", &(struct hit){0}), STATUS_ABSENT);
    assert_true(site_has(site, "key"));
    assert_site(site,
                engine_step(site->engine, TASK_SWEEP_ORPHANS, &(struct progress){0}, &site->error),
                STATUS_CONFLICT);

    assert_site(site, site_try_restart(site), STATUS_CONFLICT);
    assert_contains(site->error.message, "STORAGE_ADOPT");
    site->settings->storage_adopt = true;
    site_restart(site);
    site->settings->storage_adopt = false;
    site_restart(site);
}

static void replicas_that_see_different_stores_heal_nothing(void **state)
{
    struct site *site = *state;
    int64_t disagreeing_replicas = 0;
    site_damage(site, site_save(site, "key", SIZE, 1));
    assert_site(site,
                catalog_compare_stores(site->catalog, "other", "elsewhere", MINUTE_MS,
                                       &disagreeing_replicas, &site->error),
                STATUS_OK);

    /* Replicas that start together disagree for a moment, just as each sweeps for orphans. */
    assert_int_equal(site_run(site, TASK_SWEEP_ORPHANS), 0);

    /* SQLite has no replicas. */
    assert_site(site, site_lookup(site, "key", &(struct hit){0}), STATUS_ABSENT);
    assert_int_equal(site_has(site, "key"), catalog_is_shared(site->catalog));
    site_advance(site, MINUTE_MS);
    assert_site(site, site_lookup(site, "key", &(struct hit){0}), STATUS_ABSENT);
    assert_false(site_has(site, "key"));
}

static void a_reboot_drops_what_was_not_synced_and_a_crash_does_not(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    struct sync_state sync;
    site->settings->allow_overwrite = true;
    site_save(site, "synced", SIZE, 1);
    site_run(site, TASK_SYNC);
    struct location_id held = site_save(site, "unsynced", SIZE, 1);
    site_save(site, "unsynced", SIZE, 1);
    assert_site(site, site_reserve(site, "upload", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, SIZE), STATUS_OK);
    site_crash(site);
    assert_true(site_has(site, "unsynced"));

    assert_site(site, catalog_read_sync_state(site->catalog, &sync, &site->error), STATUS_OK);
    assert_site(site,
                catalog_mark_synced(site->catalog, "before", sync.synced_through, &site->error),
                STATUS_OK);
    site_crash(site);

    /* With a shared database, each Part was synced before it was acknowledged. */
    bool is_kept = catalog_is_shared(site->catalog);
    assert_true(site_has(site, "synced"));
    assert_int_equal(site_has(site, "unsynced"), is_kept);
    assert_site(site, site_download(site, held), is_kept ? STATUS_OK : STATUS_ABSENT);
    assert_site(site, site_finalize(site, upload, SIZE), is_kept ? STATUS_OK : STATUS_ABSENT);
    site_settle(site);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(a_dangling_entry_gives_way_to_the_next_match),
        site_test(a_reservation_a_download_and_a_merge_each_heal),
        site_test(a_store_that_cannot_tell_gives_a_miss_and_loses_nothing),
        site_test(a_reader_that_outlived_its_parts_does_not_heal_the_merged_entry),
        site_test(an_idle_upload_is_taken_over_at_two_minutes),
        site_test(streaming_bytes_keep_an_upload_until_it_is_swept_at_ten_minutes),
        site_test(a_retry_still_in_flight_at_finalize_changes_nothing),
        site_test(a_block_recorded_twice_does_not_displace_the_retry_that_came_between),
        site_test(a_block_recorded_twice_keeps_its_part_if_a_finalize_came_between),
        site_test(a_finalize_reads_the_blocks_again_if_a_retry_has_replaced_one),
        site_test(a_refused_block_deletes_no_byte_of_an_upload_that_was_finalized_first),
        site_test(only_orphaned_storage_is_swept_and_only_after_the_grace_period),
        site_test(a_folder_that_cannot_be_deleted_does_not_end_the_sweep),
        site_test(another_databases_store_is_left_alone_unless_adopted),
        site_test(replicas_that_see_different_stores_heal_nothing),
        site_test(a_reboot_drops_what_was_not_synced_and_a_crash_does_not),
    };
    return run_on_each_database(tests);
}
