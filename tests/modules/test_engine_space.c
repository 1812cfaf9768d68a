/* Budgets, the floor of free space, and expiry. */
#include "base/text.h"
#include "catalog/removal.h"
#include "engine/save/merge.h"
#include "engine/space/sweeps.h"
#include "support/site.h"

enum {
    SIZE = 1000,
    CAPACITY = 100 * SIZE,
    FLOOR = 5 * SIZE,
};

static const char *key_of(int number, char key[16])
{
    text_format(key, 16, "key-%03d", number);
    return key;
}

static void save_keys(struct site *site, int from, int to)
{
    for (int number = from; number < to; number++) {
        site_save(site, key_of(number, (char[16]){0}), SIZE, 1);
        site_advance(site, 1);
    }
}

static bool has_key(struct site *site, int number)
{
    return site_has(site, key_of(number, (char[16]){0}));
}

static void set_budget(struct site *site, int64_t bytes)
{
    site->settings->cache_max_size_bytes = bytes;
    site_restart(site);
}

/* `others` is what something else has put on the volume. */
static void set_volume(struct site *site, int64_t others)
{
    site->faults.volume =
        (struct store_space){.capacity_bytes = CAPACITY, .free_bytes = CAPACITY - others};
}

static void eviction_starts_past_the_budget_and_stops_at_nine_tenths(void **state)
{
    struct site *site = *state;
    set_budget(site, 100L * SIZE);
    save_keys(site, 0, 100);
    assert_int_equal(site_run(site, TASK_EVICT), 0);

    set_budget(site, 0);
    save_keys(site, 100, 170);
    set_budget(site, 100L * SIZE);
    assert_int_equal(site_run(site, TASK_EVICT), 80);
    assert_int_equal(site_usage(site), 90 * SIZE);
    assert_false(has_key(site, 79));
    assert_true(has_key(site, 80));
    site_settle(site);
}

/* The job never gets a turn here, as if requests had all of the cores. */
static void saves_cannot_outrun_eviction(void **state)
{
    struct site *site = *state;
    int64_t *budgets[] = {&site->settings->cache_max_size_bytes,
                          &site->settings->cache_repository_max_size_bytes};
    int next = 0;
    for (size_t index = 0; index < COUNT_OF(budgets); index++) {
        int64_t peak = 0;
        *budgets[index] = 20L * SIZE;
        site_restart(site);
        for (int end = next + 40; next < end; next++) {
            save_keys(site, next, next + 1);
            peak = site_usage(site) > peak ? site_usage(site) : peak;
        }
        assert_int_equal(peak, 23 * SIZE); /* a tenth over, and the save that passes that */
        *budgets[index] = 0;
    }
}

static void no_save_waits_for_an_eviction_that_is_failing(void **state)
{
    struct site *site = *state;
    set_budget(site, 20L * SIZE);
    save_keys(site, 0, 23);
    faults_arm(&site->faults, 1, FAULT_REFUSED);
    assert_site(site, engine_step(site->engine, TASK_EVICT, &(struct progress){0}, &site->error),
                STATUS_UNAVAILABLE);

    save_keys(site, 23, 30);
    assert_int_equal(site_usage(site), 30 * SIZE);
    assert_int_equal(site_run(site, TASK_EVICT), 12);
    save_keys(site, 30, 36);
    assert_int_equal(site_usage(site), 18 * SIZE);
}

static void hits_duplicate_saves_and_leases_spare_an_entry(void **state)
{
    struct site *site = *state;
    struct hit hit;
    struct location leased;
    struct transfer transfer;
    set_budget(site, 10L * SIZE);
    save_keys(site, 0, 11);

    assert_site(site, site_lookup(site, "key-000", &hit), STATUS_OK);
    assert_site(site, site_reserve(site, "key-001", &hit.location), STATUS_EXISTS);
    assert_true(site_entry(site, "key-002", &leased));
    assert_site(site, transfer_open(site, leased.id, &transfer), STATUS_OK);
    assert_int_equal(site_run(site, TASK_EVICT), 2);
    transfer_close(&transfer);
    for (int number = 0; number < 11; number++)
        assert_int_equal(has_key(site, number), number != 3 && number != 4);
}

static void the_default_budget_is_nine_tenths_of_the_volume(void **state)
{
    struct site *site = *state;
    struct location_id location;
    set_volume(site, 0);
    site_restart(site);
    assert_site(site, site_try_save(site, "large", 90 * SIZE + 1, 1, &location), STATUS_TOO_LARGE);
    site_save(site, "large", 90L * SIZE, 1);
}

static void a_payload_over_the_budget_is_refused_and_evicts_nothing(void **state)
{
    struct site *site = *state;
    struct location_id location;
    set_budget(site, 10L * SIZE);
    save_keys(site, 0, 9);
    assert_site(site, site_reserve(site, "large", &location), STATUS_OK);
    assert_site(site, site_write(site, location, 0, 10L * SIZE), STATUS_OK);
    assert_site(site, site_write(site, location, 10L * SIZE, 1), STATUS_TOO_LARGE);
    assert_contains(site->error.message, "Storage Budget");

    assert_int_equal(site_run(site, TASK_EVICT), 0);
    assert_int_equal(stored_bytes(site->store), 9 * SIZE);
    site_save(site, "large", SIZE, 1);
}

static void a_repository_over_its_budget_evicts_only_its_own(void **state)
{
    struct site *site = *state;
    const struct {
        const char *repository;
        int saved, kept;
    } cases[] = {{"1", 10, 10}, {"2", 11, 9}, {"3", 15, 9}};

    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        site->job.repository = cases[index].repository;
        save_keys(site, 0, cases[index].saved);
    }
    site->settings->cache_repository_max_size_bytes = 10L * SIZE;
    site_run(site, TASK_EVICT);
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        site->job.repository = cases[index].repository;
        for (int number = 0; number < cases[index].saved; number++)
            assert_int_equal(has_key(site, number),
                             number >= cases[index].saved - cases[index].kept);
    }
}

/* Takes the repository over its budget, behind three stretches of others' older entries. */
static void crowd_a_repository(struct site *site)
{
    site->settings->cache_repository_max_size_bytes = 10L * SIZE;
    save_keys(site, 0, 11);
    assert_site(site,
                catalog_run_statement(site->catalog, WORK_WRITE, NULL, &site->error,
                                      "WITH RECURSIVE others (number) AS (SELECT 1000 UNION ALL"
                                      "  SELECT number + 1 FROM others WHERE number < $1)"
                                      " INSERT INTO cached_accesses (location, recency)"
                                      " SELECT number, number FROM others",
                                      INTEGER(1000 + 3 * RECENCY_STRETCH)),
                STATUS_OK);
}

static int64_t evict_for_one_step(struct site *site)
{
    struct progress progress = {0};
    assert_site(site, engine_step(site->engine, TASK_EVICT, &progress, &site->error), STATUS_OK);
    return progress.items;
}

static void a_repositorys_eviction_starts_at_its_own_least_recent_entry(void **state)
{
    struct site *site = *state;
    crowd_a_repository(site);
    assert_int_equal(evict_for_one_step(site), 2);
    assert_false(has_key(site, 0) || has_key(site, 1));
}

static void each_step_for_a_repository_passes_only_so_many_older_entries_of_others(void **state)
{
    struct site *site = *state;
    struct location first;
    crowd_a_repository(site);
    assert_true(site_entry(site, "key-000", &first));
    assert_site(site,
                catalog_run_statement(site->catalog, WORK_WRITE, NULL, &site->error,
                                      "UPDATE cached_accesses SET recency = 2 WHERE location = $1",
                                      INTEGER(first.number)),
                STATUS_OK);

    assert_int_equal(evict_for_one_step(site), 1);
    assert_int_equal(site_run(site, TASK_EVICT), 1);
    assert_false(has_key(site, 0) || has_key(site, 1));
}

static void a_repositorys_unfinished_uploads_share_its_budget(void **state)
{
    struct site *site = *state;
    struct location_id first;
    struct location_id second;
    site->settings->cache_repository_max_size_bytes = 10L * SIZE;
    assert_site(site, site_reserve(site, "first", &first), STATUS_OK);
    assert_site(site, site_reserve(site, "second", &second), STATUS_OK);
    for (int repeat = 0; repeat < 2; repeat++)
        assert_site(site, site_write(site, first, 0, 6L * SIZE), STATUS_OK);
    assert_site(site, site_write(site, second, 0, 4L * SIZE), STATUS_OK);
    assert_site(site, site_write(site, second, 4L * SIZE, 1), STATUS_TOO_LARGE);
    assert_site(site, site_finalize(site, first, 6L * SIZE), STATUS_OK);
}

static void entries_expire_by_their_save_or_their_last_access(void **state)
{
    struct site *site = *state;
    site->settings->cache_cleanup_older_than_days = 1.5;
    site_save(site, "read", SIZE, 1);
    site_save(site, "unread", SIZE, 1);
    site_advance(site, HOUR_MS);
    assert_site(site, site_lookup(site, "read", &(struct hit){0}), STATUS_OK);

    site_assert_edge(site, 35 * HOUR_MS, TASK_EXPIRE);
    assert_true(site_has(site, "read"));
    site_assert_edge(site, HOUR_MS, TASK_EXPIRE);

    site->settings->cache_cleanup_older_than_days = 0;
    site_save(site, "kept", SIZE, 1);
    site_advance(site, 1000 * DAY_MS);
    assert_int_equal(site_run(site, TASK_EXPIRE), 0);
}

static void jump(struct site *site, int64_t milliseconds)
{
    clock_set(&site->fixture->clock, clock_now(&site->fixture->clock) + milliseconds);
}

static void a_jump_of_the_clock_ages_no_entry(void **state)
{
    struct site *site = *state;
    const int64_t year_ms = 365 * DAY_MS;
    const int64_t jumps[][2] = {{year_ms, 0},
                                {year_ms, -year_ms},
                                {year_ms, -MINUTE_MS},
                                {year_ms, year_ms},
                                {-year_ms, year_ms}};
    site->settings->cache_cleanup_older_than_days = 10;
    for (size_t index = 0; index < 2 * COUNT_OF(jumps); index++) {
        save_keys(site, 0, 1);
        site_advance(site, 4 * DAY_MS);
        assert_int_equal(site_run(site, TASK_EXPIRE), 0);
        for (size_t step = 0; step < 2; step++) {
            jump(site, jumps[index / 2][step]);
            if (index % 2)
                site_crash(site);
            assert_int_equal(site_run(site, TASK_EXPIRE), 0);
        }
        site_advance(site, 5 * DAY_MS);
        assert_int_equal(site_run(site, TASK_EXPIRE), 0);
        /* A clock that went back has made the entry as young as one that was saved meanwhile. */
        site_advance(site, jumps[index / 2][0] < 0 ? 5 * DAY_MS : DAY_MS);
        assert_int_equal(site_run(site, TASK_EXPIRE), 1);
    }
}

static void what_was_saved_while_the_clock_was_behind_outlives_its_correction(void **state)
{
    struct site *site = *state;
    jump(site, -1000 * DAY_MS);
    site_save(site, "key", SIZE, 1);
    jump(site, 1000 * DAY_MS);
    assert_int_equal(site_run(site, TASK_EXPIRE), 0);
    site_assert_edge(site, 90 * DAY_MS, TASK_EXPIRE);
}

static void the_floor_drops_idle_uploads_and_then_evicts_just_enough(void **state)
{
    struct site *site = *state;
    struct location_id idle;
    save_keys(site, 0, 10);
    assert_site(site, site_reserve(site, "idle", &idle), STATUS_OK);
    assert_site(site, site_write(site, idle, 0, 2L * SIZE), STATUS_OK);
    site_advance(site, UPLOAD_TAKEOVER_MS);

    set_volume(site, CAPACITY - FLOOR - 12 * SIZE);
    assert_int_equal(site_run(site, TASK_KEEP_FREE_SPACE), 0);
    set_volume(site, CAPACITY - FLOOR - 10 * SIZE);
    site_run(site, TASK_KEEP_FREE_SPACE);
    assert_int_equal(site_usage(site), 10 * SIZE);
    assert_site(site, site_finalize(site, idle, 2L * SIZE), STATUS_ABSENT);

    set_volume(site, CAPACITY - FLOOR - 8 * SIZE + 1);
    site_run(site, TASK_KEEP_FREE_SPACE);
    assert_int_equal(stored_bytes(site->store), 7 * SIZE);
    assert_false(has_key(site, 2));
    assert_true(has_key(site, 3));
}

static void the_floor_cuts_a_hold_short_before_it_evicts(void **state)
{
    struct site *site = *state;
    struct hit hit;
    site->settings->allow_overwrite = true;
    save_keys(site, 0, 4);
    assert_site(site, site_lookup(site, "key-003", &hit), STATUS_OK);
    save_keys(site, 3, 4);

    set_volume(site, CAPACITY - FLOOR - 4 * SIZE);
    site_run(site, TASK_KEEP_FREE_SPACE);
    assert_int_equal(site_usage(site), 4 * SIZE);
    assert_site(site, site_download(site, hit.location), STATUS_ABSENT);
}

static void the_floor_takes_half_in_an_hour_and_then_refuses_saves(void **state)
{
    struct site *site = *state;
    struct location_id location;
    struct hit hit;
    save_keys(site, 0, 8);
    set_volume(site, CAPACITY - FLOOR - 2 * SIZE);
    site_restart(site);

    assert_site(site, site_reserve(site, "new", &location), STATUS_NO_SPACE);
    assert_int_equal(site_usage(site), 4 * SIZE);
    assert_site(site, site_lookup(site, "key-007", &hit), STATUS_OK);
    assert_site(site, site_download(site, hit.location), STATUS_OK);
    assert_site(site, site_reserve(site, "key-007", &location), STATUS_EXISTS);

    site_advance(site, HOUR_MS - 1);
    assert_site(site, site_reserve(site, "new", &location), STATUS_NO_SPACE);
    site_advance(site, 1);
    assert_site(site, site_reserve(site, "new", &location), STATUS_OK);
    assert_int_equal(site_usage(site), 2 * SIZE);
}

/* To its second run it looks as if another replica, or the budget's eviction, had come first. */
static void the_floor_refuses_no_save_because_its_victims_were_taken_first(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    bool fired = true;
    for (int call = 1; fired; call++) {
        save_keys(site, 4 * call, 4 * call + 4);
        set_volume(site, CAPACITY - FLOOR - stored_bytes(site->store) + 1);
        site_restart(site);

        faults_arm(&site->faults, call, FAULT_RUN_TWICE);
        assert_site(site, site_reserve(site, "new", &upload), STATUS_OK);
        fired = faults_clear(&site->faults);
        site->faults.volume = (struct store_space){0};
        site_settle(site);
    }
}

static void a_merge_waits_for_room_and_evicts_nothing(void **state)
{
    struct site *site = *state;
    set_volume(site, CAPACITY - FLOOR - 2 * SIZE + 1);
    site_restart(site);
    struct location_id location = site_save(site, "key", SIZE, 2);
    site_advance(site, MERGE_DELAY_MS);
    assert_int_equal(site_run(site, TASK_MERGE), 0);
    assert_site(site, site_download(site, location), STATUS_OK);

    set_volume(site, CAPACITY - FLOOR - 2 * SIZE);
    site_assert_edge(site, MERGE_RETRY_MS, TASK_MERGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(eviction_starts_past_the_budget_and_stops_at_nine_tenths),
        site_test(saves_cannot_outrun_eviction),
        site_test(no_save_waits_for_an_eviction_that_is_failing),
        site_test(hits_duplicate_saves_and_leases_spare_an_entry),
        site_test(the_default_budget_is_nine_tenths_of_the_volume),
        site_test(a_payload_over_the_budget_is_refused_and_evicts_nothing),
        site_test(a_repository_over_its_budget_evicts_only_its_own),
        site_test(a_repositorys_eviction_starts_at_its_own_least_recent_entry),
        site_test(each_step_for_a_repository_passes_only_so_many_older_entries_of_others),
        site_test(a_repositorys_unfinished_uploads_share_its_budget),
        site_test(entries_expire_by_their_save_or_their_last_access),
        site_test(a_jump_of_the_clock_ages_no_entry),
        site_test(what_was_saved_while_the_clock_was_behind_outlives_its_correction),
        site_test(the_floor_drops_idle_uploads_and_then_evicts_just_enough),
        site_test(the_floor_cuts_a_hold_short_before_it_evicts),
        site_test(the_floor_takes_half_in_an_hour_and_then_refuses_saves),
        site_test(the_floor_refuses_no_save_because_its_victims_were_taken_first),
        site_test(a_merge_waits_for_room_and_evicts_nothing),
    };
    return run_on_each_database(tests);
}
