/* Dead entries, the two guards, and the listing of what goes next. */
#include "base/memory.h"
#include "base/text.h"
#include "catalog/dead_entries.h"
#include "catalog/removal.h"
#include "engine/management.h"
#include "engine/refs.h"
#include "support/dice.h"
#include "support/site.h"

#include <stdlib.h>

#define MAIN "refs/heads/main"
#define PULL "refs/pull/7/merge"

enum {
    SIZE = 1000,
    CAPACITY = 100 * SIZE,
    FLOOR = 5 * SIZE,
    PAGE = 200,
};

static void start_job(struct site *site, const char *repository, const char *ref)
{
    site->job.id.bytes[0]++;
    site->job.repository = repository;
    site->job.scopes[0].name = ref;
    site->job.scopes[1] = (struct scope){MAIN, .readable = true};
    site->job.scope_count = strcmp(ref, MAIN) == 0 ? 1 : 2;
}

static void save(struct site *site, const char *key)
{
    site_save(site, key, SIZE, 1);
    site_advance(site, 1);
}

static void save_many(struct site *site, const char *repository, const char *ref, int count)
{
    start_job(site, repository, ref);
    for (int number = 0; number < count; number++) {
        char key[16];
        text_format(key, sizeof key, "%d-%03d", site->job.id.bytes[0], number);
        save(site, key);
    }
}

static void restore(struct site *site, const char *key, const char *restore_key)
{
    const struct lookup lookup = {.job = &site->job,
                                  .version = SITE_VERSION,
                                  .keys = (const char *[]){key, restore_key},
                                  .key_count = 2};
    assert_site(site, engine_lookup(site->engine, &lookup, &(struct hit){0}, &site->error),
                STATUS_OK);
    site_advance(site, 1);
}

static int64_t dead_count(struct site *site)
{
    struct entry_totals dead;
    assert_site(site, engine_total_dead(site->engine, &dead, &site->error), STATUS_OK);
    assert_int_equal(dead.bytes, dead.count * SIZE);
    return dead.count;
}

static int64_t kept(struct site *site, const char *repository, const char *ref)
{
    const struct entry_filter filter = {.repository = repository, .scope = ref};
    struct entry_totals totals;
    assert_site(site, catalog_total_entries(site->catalog, &filter, &totals, &site->error),
                STATUS_OK);
    return totals.count;
}

static void end_ref(struct site *site, const char *repository, const char *ref)
{
    assert_site(site, engine_end_ref(site->engine, repository, ref, &site->error), STATUS_OK);
    site_advance(site, 1);
}

static void evict_with_budget(struct site *site, int64_t entries)
{
    site->settings->cache_max_size_bytes = entries * SIZE;
    site_restart(site);
    site_run(site, TASK_EVICT);
}

static void leave_room_for(struct site *site, int64_t entries)
{
    site->faults.volume =
        (struct store_space){.capacity_bytes = CAPACITY, .free_bytes = FLOOR + entries * SIZE};
    site_run(site, TASK_KEEP_FREE_SPACE);
}

static void a_superseded_entry_goes_before_older_ones(void **state)
{
    struct site *site = *state;
    save_many(site, "1", MAIN, 9);
    save(site, "build-1");
    start_job(site, "1", MAIN);
    restore(site, "build-2", "build-");
    assert_int_equal(dead_count(site), 0);
    save(site, "build-2");
    assert_int_equal(dead_count(site), 1);

    evict_with_budget(site, 10);
    assert_false(site_has(site, "build-1") || site_has(site, "1-000"));
    assert_true(site_has(site, "1-001") && site_has(site, "build-2"));
    assert_int_equal(dead_count(site), 0);
}

static void a_restore_that_is_written_after_the_save_still_supersedes(void **state)
{
    struct site *site = *state;
    save(site, "build-1");
    start_job(site, "1", MAIN);
    restore(site, "build-2", "build-");
    save(site, "build-2");
    site_advance(site, SECOND_MS);
    site_run(site, TASK_MARK_DEAD);
    assert_int_equal(dead_count(site), 1);

    restore(site, "build-1", "");
    assert_int_equal(dead_count(site), 0);
}

static void a_hit_between_the_save_and_the_late_restore_keeps_the_entry_alive(void **state)
{
    struct site *site = *state;
    save(site, "build-1");
    start_job(site, "1", MAIN);
    restore(site, "build-2", "build-");
    save(site, "build-2");
    restore(site, "build-1", "");
    assert_int_equal(dead_count(site), 0);
}

static void only_the_job_that_restored_by_a_restore_key_in_its_own_scope_supersedes(void **state)
{
    struct site *site = *state;
    save(site, "build-1");

    start_job(site, "1", PULL);
    restore(site, "build-2", "build-");
    save(site, "build-2");
    assert_int_equal(dead_count(site), 0);

    start_job(site, "1", MAIN);
    restore(site, "build-1", "build-");
    save(site, "exact hit");
    assert_int_equal(dead_count(site), 0);

    start_job(site, "1", MAIN);
    restore(site, "build-3", "build-");
    start_job(site, "1", MAIN);
    save(site, "another job, before the restore is written");
    assert_int_equal(dead_count(site), 0);
    save(site, "another job, after it is written");
    assert_int_equal(dead_count(site), 0);
}

static void an_ended_ref_is_dead_with_what_its_last_jobs_save(void **state)
{
    struct site *site = *state;
    save_many(site, "2", PULL, 1);
    save_many(site, "1", MAIN, 1);
    save_many(site, "1", PULL, 2);
    restore(site, "3-000", "");
    end_ref(site, "1", PULL);
    assert_int_equal(dead_count(site), 2);

    save(site, "late");
    assert_int_equal(dead_count(site), 3);
    restore(site, "3-001", "");
    assert_int_equal(dead_count(site), 2);
    site_advance(site, ENDED_REF_MS);
    save(site, "a new ref of the same name");
    assert_int_equal(dead_count(site), 2);
}

/* Adds copies of the newest entry, as if its job had saved them just before. */
static void copy_newest_entry(struct site *site, int64_t count)
{
    static const char *const statements[] = {
        "WITH RECURSIVE copies (copy) AS (SELECT CAST(1000 AS BIGINT) UNION ALL"
        "  SELECT copy + 1 FROM copies WHERE copy < 999 + $1)"
        " INSERT INTO cached_locations (number, id, size, object, part_count, created_at)"
        " SELECT copy, CAST(CAST(copy AS TEXT) AS {bytes}), 1000, 1, 1, {now} FROM copies",
        "INSERT INTO cached_accesses (location, recency)"
        " SELECT number, {now} - 1 FROM cached_locations WHERE number BETWEEN 1000 AND 999 + $1",
        "UPDATE cached_repositories SET entries = entries + $1, bytes = bytes + $1 * 1000"
        " WHERE id = (SELECT repository FROM cached_entries ORDER BY location DESC LIMIT 1)",
        "INSERT INTO cached_entries (location, key, shelf, repository, scope, version, job,"
        "  repository_name, run, workflow, actor, client)"
        " SELECT number, id, shelf, repository, scope, version, job, '', '', '', '', ''"
        " FROM cached_locations, (SELECT * FROM cached_entries ORDER BY location DESC LIMIT 1) AS one"
        " WHERE number BETWEEN 1000 AND 999 + $1",
    };
    for (size_t index = 0; index < COUNT_OF(statements); index++)
        assert_site(site,
                    catalog_run_statement(site->catalog, WORK_WRITE, NULL, &site->error,
                                          statements[index], INTEGER(count)),
                    STATUS_OK);
}

static void a_large_ended_ref_is_marked_in_steps(void **state)
{
    struct site *site = *state;
    save_many(site, "1", PULL, 1);
    copy_newest_entry(site, ENDED_REF_STRETCH + 100);
    end_ref(site, "1", PULL);
    assert_int_equal(dead_count(site), ENDED_REF_STRETCH + 1);
    assert_int_equal(site_run(site, TASK_MARK_DEAD), 100);
    assert_int_equal(dead_count(site), ENDED_REF_STRETCH + 101);
}

static void an_ended_ref_costs_no_walk_of_its_repositorys_other_entries(void **state)
{
    struct site *site = *state;
    save_many(site, "1", PULL, 2);
    save_many(site, "1", MAIN, 1);
    copy_newest_entry(site, ENDED_REF_STRETCH + 100);
    end_ref(site, "1", PULL);
    assert_int_equal(dead_count(site), 2);
    assert_site(site, catalog_mark_ended_ref(site->catalog, &(int64_t){0}, &site->error),
                STATUS_ABSENT);
}

static void a_small_repository_keeps_what_it_used_in_the_last_week(void **state)
{
    struct site *site = *state;
    save_many(site, "small", MAIN, 3);
    restore(site, "1-000", "");
    save_many(site, "large", MAIN, 20);
    site_advance(site, 7 * DAY_MS - 23); /* a week after the save of 1-001 */

    evict_with_budget(site, 20);
    assert_int_equal(kept(site, "large", MAIN), 16);
    start_job(site, "small", MAIN);
    assert_true(site_has(site, "1-000") && site_has(site, "1-002"));
    assert_false(site_has(site, "1-001"));
}

static void a_repository_over_its_share_loses_no_more_than_takes_it_under(void **state)
{
    struct site *site = *state;
    save_many(site, "old", MAIN, 12);
    save_many(site, "new", MAIN, 30);
    evict_with_budget(site, 20);
    assert_int_equal(kept(site, "old", MAIN), 9);
    assert_int_equal(kept(site, "new", MAIN), 9);
}

static void a_step_passes_only_so_many_guarded_entries_and_the_next_goes_on(void **state)
{
    struct site *site = *state;
    const int64_t guarded = RECENCY_STRETCH + 100;
    site_save(site, "large", 4 * guarded * SIZE / 3, 1);
    save_many(site, "small", MAIN, 1);
    copy_newest_entry(site, guarded - 1);
    start_job(site, "1", MAIN);
    restore(site, "large", "");
    site->settings->cache_max_size_bytes = (2 * guarded + 1) * SIZE;
    site_restart(site);

    for (int64_t step = 0; step < 2; step++) {
        struct progress progress = {0};
        assert_site(site, engine_step(site->engine, TASK_EVICT, &progress, &site->error),
                    STATUS_OK);
        assert_int_equal(progress.items, step);
    }
    assert_int_equal(kept(site, "small", MAIN), guarded);
}

static void a_pass_does_not_read_on_once_every_repository_is_small(void **state)
{
    struct site *site = *state;
    const int64_t each = 3L * RECENCY_STRETCH;
    site_save(site, "large", each * SIZE - 1, 1);
    save_many(site, "other", MAIN, 1);
    copy_newest_entry(site, each + 1);
    site->settings->cache_max_size_bytes = 2 * each * SIZE;
    site_restart(site);

    struct progress progress = {.more = true};
    int steps = 0;
    for (; progress.more; steps++)
        assert_site(site, engine_step(site->engine, TASK_EVICT, &progress, &site->error),
                    STATUS_OK);
    assert_int_equal(progress.items, 3);
    assert_int_equal(steps, 3); /* the victims, the end of their lap, and a lap with none */
}

static void other_refs_go_before_the_default_branch_while_they_hold_over_half(void **state)
{
    struct site *site = *state;
    int64_t *budgets[] = {&site->settings->cache_repository_max_size_bytes,
                          &site->settings->cache_max_size_bytes};
    const char *repositories[] = {"1", "2"};
    for (size_t index = 0; index < COUNT_OF(budgets); index++) {
        *budgets[index] = 20L * SIZE;
        site_restart(site);
        save_many(site, repositories[index], MAIN, 8);
        for (int round = 0; round < 10; round++) {
            save_many(site, repositories[index], PULL, 3);
            site_run(site, TASK_EVICT);
        }
        assert_int_equal(kept(site, repositories[index], MAIN), 8);

        *budgets[index] = 0;
        struct purge purge = {.filter.least_id = 1};
        assert_site(site, engine_purge(site->engine, &purge, &site->error), STATUS_OK);
    }
}

static void the_default_branch_goes_by_recency_while_it_holds_half(void **state)
{
    struct site *site = *state;
    save_many(site, "1", MAIN, 12);
    save_many(site, "1", PULL, 9);
    evict_with_budget(site, 20);
    assert_int_equal(kept(site, "1", MAIN), 9);

    /* Once the other refs have gone, the guard is lifted. */
    save_many(site, "1", PULL, 2);
    evict_with_budget(site, 5);
    assert_int_equal(site_usage(site), 4 * SIZE);
}

static void a_full_volume_follows_the_same_order(void **state)
{
    struct site *site = *state;
    save_many(site, "small", MAIN, 3);
    save_many(site, "large", MAIN, 3);
    save_many(site, "large", PULL, 10);
    leave_room_for(site, 14);
    assert_int_equal(kept(site, "large", PULL), 8);

    save_many(site, "large", "refs/heads/gone", 1);
    end_ref(site, "large", "refs/heads/gone");
    leave_room_for(site, 13);
    assert_int_equal(kept(site, "large", "refs/heads/gone"), 0);
    assert_int_equal(kept(site, NULL, MAIN), 6);
}

/* The caller frees the entries. */
static struct entry_list next_evicted(struct site *site, struct entry_page page)
{
    struct entry_list list = {.entries = reallocate(NULL, PAGE, sizeof *list.entries)};
    page.order = ORDER_NEXT_EVICTED;
    assert_site(site, engine_list_entries(site->engine, &page, &list, &site->error), STATUS_OK);
    return list;
}

static void assert_filtered_page_agrees(struct site *site, const struct entry_list *all)
{
    const struct entry_page page = {.filter.repository = "1", .skipped = 5, .capacity = 7};
    struct entry_list some = next_evicted(site, page);
    int64_t place = -page.skipped;
    for (const struct entry *entry = all->entries; entry < all->entries + all->count; entry++) {
        if (strcmp(entry->repository, "1") != 0)
            continue;
        if (place >= 0 && place < page.capacity)
            assert_int_equal(some.entries[place].id, entry->id);
        place++;
    }
    assert_int_equal(some.count, page.capacity);
    assert_int_equal(some.total, page.skipped + place);
    free(some.entries);
}

static void eviction_takes_just_the_first_entries_of_the_listing(void **state)
{
    struct site *site = *state;
    static const char *const repositories[] = {"1", "1", "1", "1", "2", "2", "2", "3"};
    static const char *const refs[] = {MAIN, MAIN, PULL, PULL, "refs/pull/8/merge"};
    struct dice dice = {17};
    site_store_compactly(site);

    for (int round = 0; round < 3; round++) {
        site->settings->cache_max_size_bytes = 0;
        site_restart(site);
        while (site_usage(site) < 150L * SIZE) {
            save_many(site, repositories[roll(&dice, COUNT_OF(repositories))],
                      refs[roll(&dice, COUNT_OF(refs))], 1 + roll(&dice, 4));
            site_advance(site, roll(&dice, 8) * HOUR_MS);
        }
        end_ref(site, "2", PULL);
        site->settings->cache_max_size_bytes = (140L - 15L * round) * SIZE;
        site_restart(site);

        struct entry_list all = next_evicted(site, (struct entry_page){.capacity = PAGE});
        assert_int_equal(all.count, site_usage(site) / SIZE);
        assert_true(all.entries[0].is_dead);
        assert_filtered_page_agrees(site, &all);
        size_t evicted = site_run(site, TASK_EVICT);
        assert_true(evicted >= 10);
        for (size_t index = 0; index < all.count; index++)
            assert_site(site,
                        engine_find_entry(site->engine, all.entries[index].id, &(struct entry){0},
                                          &site->error),
                        index < evicted ? STATUS_ABSENT : STATUS_OK);
        free(all.entries);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(a_superseded_entry_goes_before_older_ones),
        site_test(a_restore_that_is_written_after_the_save_still_supersedes),
        site_test(a_hit_between_the_save_and_the_late_restore_keeps_the_entry_alive),
        site_test(only_the_job_that_restored_by_a_restore_key_in_its_own_scope_supersedes),
        site_test(an_ended_ref_is_dead_with_what_its_last_jobs_save),
        site_test(a_large_ended_ref_is_marked_in_steps),
        site_test(an_ended_ref_costs_no_walk_of_its_repositorys_other_entries),
        site_test(a_small_repository_keeps_what_it_used_in_the_last_week),
        site_test(a_repository_over_its_share_loses_no_more_than_takes_it_under),
        site_test(a_step_passes_only_so_many_guarded_entries_and_the_next_goes_on),
        site_test(a_pass_does_not_read_on_once_every_repository_is_small),
        site_test(other_refs_go_before_the_default_branch_while_they_hold_over_half),
        site_test(the_default_branch_goes_by_recency_while_it_holds_half),
        site_test(a_full_volume_follows_the_same_order),
        site_test(eviction_takes_just_the_first_entries_of_the_listing),
    };
    return run_on_each_database(tests);
}
