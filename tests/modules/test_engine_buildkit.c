/* What BuildKit has hit stays for as long as its URL lives. */
#include "base/buildkit.h"
#include "catalog/removal.h"
#include "support/site.h"

enum {
    SIZE = 1000,
    CAPACITY = 100 * SIZE,
    FLOOR = 5 * SIZE,
};

static struct location_id save_layer(struct site *site, const char *key)
{
    const struct reservation reservation = {
        .job = &site->job, .key = key, .version = BUILDKIT_VERSION, .size = SIZE};
    struct location_id layer;
    assert_site(site, engine_reserve(site->engine, &reservation, &layer, &site->error), STATUS_OK);
    assert_site(site, site_write(site, layer, 0, SIZE), STATUS_OK);
    assert_site(site, site_finalize(site, layer, SIZE), STATUS_OK);
    site_advance(site, 1);
    return layer;
}

static struct location_id save_and_hit_layer(struct site *site, const char *key)
{
    save_layer(site, key);
    const struct lookup lookup = {
        .job = &site->job, .version = BUILDKIT_VERSION, .keys = &key, .key_count = 1};
    struct hit hit;
    assert_site(site, engine_lookup(site->engine, &lookup, &hit, &site->error), STATUS_OK);
    return hit.location;
}

static void expire_all(struct site *site)
{
    site->settings->cache_cleanup_older_than_days = 1.0 / 24;
    site_advance(site, HOUR_MS);
    assert_int_equal(site_run(site, TASK_EXPIRE), 1);
}

static void leave_room_for(struct site *site, int64_t payloads)
{
    site->faults.volume =
        (struct store_space){.capacity_bytes = CAPACITY, .free_bytes = FLOOR + payloads * SIZE};
    site_run(site, TASK_KEEP_FREE_SPACE);
    assert_int_equal(stored_bytes(site->store), payloads * SIZE);
}

static void a_removed_hit_is_held_for_as_long_as_its_url_lives(void **state)
{
    struct site *site = *state;
    struct location_id layer = save_and_hit_layer(site, "layer");
    site_run(site, TASK_FLUSH_ACCESSES);
    expire_all(site);

    assert_site(site, site_download(site, layer), STATUS_OK);
    site_run(site, TASK_RENEW_LEASES);
    site_assert_edge(site, DOWNLOAD_URL_LIFETIME_MS - HOUR_MS, TASK_REAP);
}

static void a_layer_that_was_never_hit_is_held_only_briefly(void **state)
{
    struct site *site = *state;
    save_layer(site, "layer");
    expire_all(site);
    site_assert_edge(site, LEAST_HOLD_MS, TASK_REAP);
}

static void a_delete_cuts_the_hold_short(void **state)
{
    struct site *site = *state;
    struct location_id layer = save_and_hit_layer(site, "layer");
    struct location location;
    struct victim victim;
    assert_site(site, catalog_find_location(site->catalog, layer, &location, &site->error),
                STATUS_OK);
    assert_site(site, catalog_find_victim(site->catalog, location.number, &victim, &site->error),
                STATUS_OK);
    assert_site(site,
                catalog_remove_entries(site->catalog, &victim, 1, REMOVAL_DELETED, &site->error),
                STATUS_OK);
    assert_site(site, site_download(site, layer), STATUS_ABSENT);
}

static void the_floor_takes_hits_only_when_nothing_else_is_left(void **state)
{
    struct site *site = *state;
    struct location_id held = save_and_hit_layer(site, "held");
    site_run(site, TASK_FLUSH_ACCESSES);
    expire_all(site);
    struct location_id oldest = save_and_hit_layer(site, "oldest");
    site_run(site, TASK_FLUSH_ACCESSES);
    site_advance(site, 1);
    save_layer(site, "never hit");
    site_save(site, "newest", SIZE, 1);

    leave_room_for(site, 3);
    site_advance(site, HOUR_MS);
    leave_room_for(site, 2);
    assert_site(site, site_download(site, held), STATUS_OK);
    site_advance(site, HOUR_MS);
    leave_room_for(site, 1);
    assert_site(site, site_download(site, oldest), STATUS_OK);
    leave_room_for(site, 0);
}

static void a_lease_that_could_not_be_written_is_written_later(void **state)
{
    struct site *site = *state;
    struct location_id layer = site_save(site, "layer", SIZE, 1);
    struct transfer transfer;
    /* The first call looks for the payload in the database. */
    faults_arm(&site->faults, 2, FAULT_REFUSED);
    assert_site(site, transfer_open(site, layer, &transfer), STATUS_OK);
    assert_true(faults_clear(&site->faults));
    assert_int_equal(site_live_leases(site), 0);

    site_run(site, TASK_RENEW_LEASES);
    assert_site(site, site_delete(site, "layer"), STATUS_OK);
    assert_int_equal(site_run(site, TASK_REAP), 0);
    assert_site(site, transfer_finish(site, &transfer), STATUS_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(a_removed_hit_is_held_for_as_long_as_its_url_lives),
        site_test(a_layer_that_was_never_hit_is_held_only_briefly),
        site_test(a_delete_cuts_the_hold_short),
        site_test(the_floor_takes_hits_only_when_nothing_else_is_left),
        site_test(a_lease_that_could_not_be_written_is_written_later),
    };
    return run_on_each_database(tests);
}
