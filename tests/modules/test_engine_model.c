/* Random interleavings, held after every step against a model of what has been promised:
 *
 * 1. Every byte read is right (the transfers check).
 * 2. An acknowledged save stays until a step that may remove it.
 * 3. A hit can be downloaded for ten minutes, and a running download ends well.
 * 4. Every entry in the database has its bytes, unless the test removed them.
 * 5. An outage of the store removes nothing. */
#include "catalog/leases.h"
#include "catalog/small_payloads.h"
#include "engine/restore/accesses.h"
#include "engine/restore/leases.h"
#include "engine/restore/validation.h"
#include "support/dice.h"
#include "support/site.h"

enum {
    KEY_COUNT = 6,
    HIT_COUNT = 8,
    READER_COUNT = 4,
    BUDGET = 3000,
    STEPS = 350,
};

static const char *const keys[KEY_COUNT] = {"a", "b", "c", "d", "e", "f"};

struct model {
    struct site *site;
    struct dice dice;
    struct {
        bool exists;
        bool is_damaged;
        bool is_small; /* so that it needs no store */
        struct location_id location;
    } entries[KEY_COUNT];
    struct {
        int64_t promised_until;
        struct location_id location;
    } hits[HIT_COUNT];
    struct {
        bool is_promised;
        struct transfer transfer;
    } readers[READER_COUNT];
    int finished_downloads;
};

static int64_t now(const struct model *model)
{
    return clock_now(&model->site->fixture->clock);
}

static void withdraw_hits(struct model *model, struct location_id location)
{
    for (int hit = 0; hit < HIT_COUNT; hit++)
        if (location_id_equal(model->hits[hit].location, location))
            model->hits[hit].promised_until = 0;
}

static void finish_evicting(struct model *model, bool was_over)
{
    site_run(model->site, TASK_EVICT);
    for (int key = 0; was_over && key < KEY_COUNT; key++)
        model->entries[key].exists &= site_has(model->site, keys[key]);
}

static void evict(struct model *model)
{
    finish_evicting(model, site_usage(model->site) > BUDGET);
}

static void save(struct model *model)
{
    int key = roll(&model->dice, KEY_COUNT);
    int size = 200 + roll(&model->dice, 900);
    bool may_evict = site_usage(model->site) + size > BUDGET;
    struct location_id location =
        site_save(model->site, keys[key], size, 1 + roll(&model->dice, 4));
    model->entries[key].exists = true;
    model->entries[key].is_damaged = false;
    model->entries[key].location = location;
    struct location saved;
    assert_site(model->site,
                catalog_find_location(model->site->catalog, location, &saved, &model->site->error),
                STATUS_OK);
    model->entries[key].is_small = is_in_database(saved.object);
    if (may_evict)
        finish_evicting(model, true);
}

static void look_up(struct model *model)
{
    int key = roll(&model->dice, KEY_COUNT);
    struct hit hit;
    if (model->entries[key].is_damaged)
        model->entries[key].exists = false;
    assert_site(model->site, site_lookup(model->site, keys[key], &hit),
                model->entries[key].exists ? STATUS_OK : STATUS_ABSENT);
    if (!model->entries[key].exists)
        return;
    assert_true(location_id_equal(hit.location, model->entries[key].location));
    int slot = roll(&model->dice, HIT_COUNT);
    model->hits[slot].location = hit.location;
    model->hits[slot].promised_until = now(model) + HOLD_MS;
}

static void read_a_little(struct model *model)
{
    int reader = roll(&model->dice, READER_COUNT);
    int hit = roll(&model->dice, HIT_COUNT);
    struct transfer *transfer = &model->readers[reader].transfer;
    enum status status = STATUS_OK;

    if (transfer->download) {
        status = transfer_step(model->site, transfer);
        model->finished_downloads += status == STATUS_OK && !transfer->download;
    } else if (now(model) < model->hits[hit].promised_until) {
        status = transfer_open(model->site, model->hits[hit].location, transfer);
        model->readers[reader].is_promised = true;
    }
    if (model->readers[reader].is_promised)
        assert_site(model->site, status, STATUS_OK);
}

static void run_a_job(struct model *model)
{
    static const enum background_task jobs[] = {TASK_MERGE,        TASK_DROP_PARTS,
                                                TASK_REAP,         TASK_SWEEP_ORPHANS,
                                                TASK_SWEEP_LEASES, TASK_RENEW_LEASES};
    struct site *site = model->site;
    enum status status = engine_step(site->engine, jobs[roll(&model->dice, COUNT_OF(jobs))],
                                     &(struct progress){0}, &site->error);
    /* A Merge may be the one to find the damage. */
    if (status != STATUS_ABSENT)
        assert_site(site, status, STATUS_OK);
}

static void delete_entry(struct model *model)
{
    int key = roll(&model->dice, KEY_COUNT);
    assert_site(model->site, site_delete(model->site, keys[key]),
                model->entries[key].exists ? STATUS_OK : STATUS_ABSENT);
    if (model->entries[key].exists)
        withdraw_hits(model, model->entries[key].location);
    model->entries[key].exists = false;
}

static void damage(struct model *model)
{
    int key = roll(&model->dice, KEY_COUNT);
    struct location_id location = model->entries[key].location;
    if (!model->entries[key].exists || model->entries[key].is_damaged ||
        model->entries[key].is_small)
        return;
    site_damage(model->site, location);
    model->entries[key].is_damaged = true;
    withdraw_hits(model, location);
    for (int reader = 0; reader < READER_COUNT; reader++)
        if (location_id_equal(model->readers[reader].transfer.location, location))
            model->readers[reader].is_promised = false;
}

static void pass_time(struct model *model)
{
    for (int ticks = 1 + roll(&model->dice, 6); ticks > 0; ticks--) {
        site_run(model->site, TASK_FLUSH_ACCESSES);
        site_advance(model->site, roll(&model->dice, (int)LEASE_RENEWAL_MS));
        site_run(model->site, TASK_RENEW_LEASES);
    }
}

/* Nothing is renewed meanwhile, so running downloads may fail, though never with wrong bytes. */
static void jump_the_clock(struct model *model)
{
    assert_site(model->site, accesses_flush_all(model->site->engine, &model->site->error),
                STATUS_OK);
    site_advance(model->site, roll(&model->dice, 2) ? 3 * MINUTE_MS : 25 * HOUR_MS);
    for (int reader = 0; reader < READER_COUNT; reader++)
        model->readers[reader].is_promised = false;
}

static void close_readers(struct model *model)
{
    for (int reader = 0; reader < READER_COUNT; reader++)
        transfer_close(&model->readers[reader].transfer);
}

static void die_in_a_job(struct model *model)
{
    static const enum background_task jobs[] = {TASK_MERGE, TASK_DROP_PARTS, TASK_REAP};
    struct site *site = model->site;
    assert_site(site, accesses_flush_all(site->engine, &site->error), STATUS_OK);
    faults_arm(&site->faults, 1 + roll(&model->dice, 4), FAULT_DEATH);
    enum status status = engine_run(site->engine, jobs[roll(&model->dice, COUNT_OF(jobs))],
                                    &(struct progress){0}, &site->error);
    assert_true(status == STATUS_OK || status == STATUS_ABSENT || site->faults.fired);
    close_readers(model);
    site_crash(site);
}

static void look_up_in_an_outage(struct model *model)
{
    struct site *site = model->site;
    site->faults.store_is_down = true;
    for (int key = 0; key < KEY_COUNT; key++)
        assert_site(site, site_lookup(site, keys[key], &(struct hit){0}),
                    model->entries[key].exists && model->entries[key].is_small ? STATUS_OK
                                                                               : STATUS_ABSENT);
    faults_clear(&site->faults);
}

static void check_entries(struct model *model)
{
    struct site *site = model->site;
    int64_t usage = 0;
    for (int key = 0; key < KEY_COUNT; key++) {
        struct location location;
        bool exists = site_entry(site, keys[key], &location);
        /* Whoever meets the damage may heal it. */
        if (model->entries[key].is_damaged)
            model->entries[key].exists &= exists;
        assert_int_equal(exists, model->entries[key].exists);
        if (!exists)
            continue;
        usage += location.size;
        assert_true(location_id_equal(location.id, model->entries[key].location));
        assert_site(site, location_validate(site->engine, &location, &site->error),
                    model->entries[key].is_damaged ? STATUS_ABSENT : STATUS_OK);
    }
    assert_int_equal(site_usage(site), usage);
}

static void take_a_step(struct model *model)
{
    static const struct {
        void (*step)(struct model *model);
        int weight;
    } steps[] = {
        {save, 12},
        {look_up, 16},
        {read_a_little, 25},
        {run_a_job, 25},
        {evict, 5},
        {delete_entry, 2},
        {damage, 2},
        {pass_time, 8},
        {jump_the_clock, 1},
        {die_in_a_job, 2},
        {look_up_in_an_outage, 2},
    };
    size_t index = 0;
    for (int drawn = roll(&model->dice, 100); drawn >= steps[index].weight; index++)
        drawn -= steps[index].weight;
    steps[index].step(model);
}

static void the_promises_hold_through_random_interleavings(void **state)
{
    struct site *site = *state;
    site->settings->allow_overwrite = true;
    site->settings->cache_max_size_bytes = BUDGET;
    site->settings->cache_cleanup_older_than_days = 0;
    site_restart(site);

    int finished_downloads = 0;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct model model = {.site = site, .dice = {seed}};
        print_message("seed %d\n", (int)seed);
        for (int step = 0; step < STEPS; step++) {
            take_a_step(&model);
            check_entries(&model);
        }
        finished_downloads += model.finished_downloads;

        close_readers(&model);
        for (int key = 0; key < KEY_COUNT; key++)
            if (model.entries[key].is_damaged)
                assert_site(site, site_lookup(site, keys[key], &(struct hit){0}), STATUS_ABSENT);
        site_settle(site);
        for (int key = 0; key < KEY_COUNT; key++)
            site_delete(site, keys[key]);
    }
    assert_true(finished_downloads > 15);
}

static void they_hold_with_payloads_in_the_database_and_in_shared_parts(void **state)
{
    site_store_compactly(*state);
    the_promises_hold_through_random_interleavings(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(the_promises_hold_through_random_interleavings),
        site_test(they_hold_with_payloads_in_the_database_and_in_shared_parts),
    };
    return run_on_each_database(tests);
}
