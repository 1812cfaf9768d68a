/* Fails the nth call to the store or the database, for every n and in every way. */
#include "base/text.h"
#include "engine/restore/validation.h"
#include "engine/save/merge.h"
#include "support/site.h"

enum {
    SIZE = 900
};

struct trial {
    struct site *site;
    char key[32];
    struct location_id location;
};

struct scenario {
    bool starts_saved;
    enum status (*act)(struct trial *trial);
    /* Whether the entry must be there afterwards. */
    bool kept_on_success;
    bool kept_on_failure;
    int least_calls;
};

static enum status run_tasks(struct site *site, enum background_task first,
                             enum background_task second)
{
    struct progress progress = {0};
    enum status status = engine_run(site->engine, first, &progress, &site->error);
    site_advance(site, MINUTE_MS);
    return status == STATUS_OK ? engine_run(site->engine, second, &progress, &site->error) : status;
}

static enum status save(struct trial *trial)
{
    return site_try_save(trial->site, trial->key, SIZE, 2, &trial->location);
}

static enum status save_small(struct trial *trial)
{
    return site_try_save(trial->site, trial->key, SIZE, 1, &trial->location);
}

static enum status save_with_a_small_first_block(struct trial *trial)
{
    struct site *site = trial->site;
    enum status status = site_reserve(site, trial->key, &trial->location);
    for (int offset = 0; status == STATUS_OK && offset < SIZE; offset += SIZE / 2)
        status = site_write(site, trial->location, offset, SIZE / 2);
    return status == STATUS_OK ? site_finalize(site, trial->location, SIZE) : status;
}

static enum status restore(struct trial *trial)
{
    struct hit hit;
    enum status status = site_lookup(trial->site, trial->key, &hit);
    return status == STATUS_OK ? site_download(trial->site, hit.location) : status;
}

static enum status merge(struct trial *trial)
{
    site_advance(trial->site, MERGE_DELAY_MS);
    return run_tasks(trial->site, TASK_MERGE, TASK_DROP_PARTS);
}

static enum status evict(struct trial *trial)
{
    trial->site->engine->budget_bytes = 1;
    enum status status = run_tasks(trial->site, TASK_EVICT, TASK_REAP);
    trial->site->engine->budget_bytes = 0;
    trial->site->engine->eviction_target = -1; /* or the pass would go on later */
    return status;
}

static void check_outcome(struct trial *trial, const struct scenario *scenario, enum status status)
{
    struct site *site = trial->site;
    struct location entry;

    bool is_there = site_entry(site, trial->key, &entry);
    if (status == STATUS_OK)
        assert_int_equal(is_there, scenario->kept_on_success);
    else if (scenario->kept_on_failure)
        assert_true(is_there);
    if (is_there)
        assert_site(site, site_download(site, entry.id), STATUS_OK);

    site_settle(site);
    assert_int_equal(site_usage(site), is_there ? SIZE : 0);
    assert_site(site, site_delete(site, trial->key), is_there ? STATUS_OK : STATUS_ABSENT);
    site_run(site, TASK_REAP);
}

/* Returns whether the scenario made as many as `call` calls. */
static bool try_fault(struct site *site, const struct scenario *scenario, int call,
                      enum fault_kind kind)
{
    struct trial trial = {.site = site};
    text_format(trial.key, sizeof trial.key, "key-%d-%d", kind, call);
    if (scenario->starts_saved)
        trial.location = site_save(site, trial.key, SIZE, 3);

    faults_arm(&site->faults, call, kind);
    enum status status = scenario->act(&trial);
    bool fired = faults_clear(&site->faults);
    /* A Merge that commits twice reports its lease lost, and is merged all the same. */
    if (!fired || kind == FAULT_ROLLED_BACK || (kind == FAULT_RUN_TWICE && scenario->act != merge))
        assert_site(site, status, STATUS_OK);
    if (kind == FAULT_DEATH)
        site_crash(site);
    check_outcome(&trial, scenario, status);
    return fired;
}

static void sweep_faults(struct site *site, const struct scenario *scenario)
{
    for (enum fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++) {
        int call = 1;
        while (try_fault(site, scenario, call, kind))
            call++;
        assert_true(call > scenario->least_calls);
    }
}

static void a_save_is_whole_or_missing_whichever_call_fails(void **state)
{
    sweep_faults(*state, &(struct scenario){false, save, true, false, 12});
}

static void so_is_one_to_a_shared_part_or_the_database(void **state)
{
    site_store_compactly(*state);
    sweep_faults(*state, &(struct scenario){false, save, true, false, 12});
    sweep_faults(*state, &(struct scenario){false, save_small, true, false, 4});
    sweep_faults(*state, &(struct scenario){false, save_with_a_small_first_block, true, false, 12});
}

static void a_replacement_leaves_the_old_entry_or_the_new_whichever_call_fails(void **state)
{
    struct site *site = *state;
    site->settings->allow_overwrite = true;
    sweep_faults(site, &(struct scenario){true, save, true, true, 12});
}

static void a_restore_loses_nothing_whichever_call_fails(void **state)
{
    sweep_faults(*state, &(struct scenario){true, restore, true, true, 10});
}

static void a_merge_loses_nothing_whichever_call_fails(void **state)
{
    sweep_faults(*state, &(struct scenario){true, merge, true, true, 6});
}

static void an_eviction_leaves_no_broken_entry_whichever_call_fails(void **state)
{
    sweep_faults(*state, &(struct scenario){true, evict, false, false, 6});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(a_save_is_whole_or_missing_whichever_call_fails),
        site_test(so_is_one_to_a_shared_part_or_the_database),
        site_test(a_replacement_leaves_the_old_entry_or_the_new_whichever_call_fails),
        site_test(a_restore_loses_nothing_whichever_call_fails),
        site_test(a_merge_loses_nothing_whichever_call_fails),
        site_test(an_eviction_leaves_no_broken_entry_whichever_call_fails),
    };
    return run_on_each_database(tests);
}
