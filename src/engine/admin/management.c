#include "engine/management.h"

#include "base/memory.h"
#include "base/text.h"
#include "catalog/dead_entries.h"
#include "catalog/totals.h"
#include "engine/admin/next_evicted.h"
#include "engine/space/removal.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    PURGE_PAGE = 4 * VICTIM_BATCH
};

void engine_catch_up(struct engine *engine)
{
    struct error error;
    if (removal_prepare(engine, &error) != STATUS_OK ||
        engine_run(engine, TASK_WRITE_JOURNAL, &(struct progress){0}, &error) != STATUS_OK)
        log_event(engine->runtime->log, LOG_DEBUG, "the answer may lack the latest requests",
                  LOG_TEXT("error", error.message));
}

enum status engine_list_entries(struct engine *engine, const struct entry_page *page,
                                struct entry_list *list, struct error *error)
{
    engine_catch_up(engine);
    if (page->order == ORDER_NEXT_EVICTED)
        return next_evicted_list(engine, page, list, error);
    return catalog_list_entries(engine->catalog, page, list, error);
}

enum status engine_total_dead(struct engine *engine, struct entry_totals *totals,
                              struct error *error)
{
    engine_catch_up(engine);
    return catalog_total_dead(engine->catalog, totals, error);
}

enum status engine_find_entry(struct engine *engine, int64_t id, struct entry *entry,
                              struct error *error)
{
    const struct entry_page page = {.filter = {.least_id = id, .greatest_id = id}, .capacity = 1};
    struct entry_list list = {.entries = entry};
    engine_catch_up(engine);
    enum status status =
        id > 0 ? catalog_list_entries(engine->catalog, &page, &list, error) : STATUS_OK;
    if (status == STATUS_OK && list.count == 0)
        return fail(error, STATUS_ABSENT, "there is no such Cache Entry");
    return status;
}

enum status engine_match_entry(struct engine *engine, const struct search *search,
                               struct entry *entry, size_t *key_index, struct error *error)
{
    struct match match;
    enum status status = catalog_match(engine->catalog, search, &match, error);
    if (status != STATUS_OK)
        return status;
    *key_index = match.key_index;
    return engine_find_entry(engine, match.location.number, entry, error);
}

static enum status delete_entries(struct engine *engine, const struct entry_list *list,
                                  enum removal_reason reason, struct progress *deleted,
                                  struct error *error)
{
    struct victim *victims = reallocate(NULL, list->count, sizeof *victims);
    for (size_t index = 0; index < list->count; index++) {
        const struct entry *entry = &list->entries[index];
        struct victim *victim = &victims[index];
        *victim = (struct victim){.location = entry->id, .size = entry->size};
        text_copy(victim->repository, sizeof victim->repository, entry->repository);
        text_copy(victim->version, sizeof victim->version, entry->version);
    }
    enum status status = entries_remove(engine, victims, list->count, reason, deleted, error);
    free(victims);
    return status;
}

static enum status delete_in_batches(struct engine *engine, struct purge *purge,
                                     struct error *error)
{
    struct entry_list list = {.entries = reallocate(NULL, PURGE_PAGE, sizeof *list.entries)};
    struct entry_page page = {.filter = purge->filter, .order = ORDER_OLDEST};
    int64_t left = purge->limit > 0 ? purge->limit : INT64_MAX;
    struct progress deleted = {0};
    enum status status = STATUS_OK;

    for (purge->more = true; status == STATUS_OK && purge->more && left > 0;) {
        page.capacity = left < PURGE_PAGE ? left : PURGE_PAGE;
        status = catalog_list_entries(engine->catalog, &page, &list, error);
        if (status == STATUS_OK)
            status = delete_entries(engine, &list,
                                    purge->is_by_job ? REMOVAL_DELETED_BY_JOB : REMOVAL_DELETED,
                                    &deleted, error);
        if (list.count > 0)
            page.filter.least_id = list.entries[list.count - 1].id + 1;
        left -= (int64_t)list.count;
        purge->more = (int64_t)list.count == page.capacity;
    }
    free(list.entries);
    background_wake(engine, TASK_REAP);
    purge->totals = (struct entry_totals){deleted.items, deleted.bytes};
    if (status != STATUS_OK && deleted.items > 0)
        error_describe(error, "stopped after deleting %" PRId64 " entries: %s", deleted.items,
                       error->message);
    return status;
}

enum status engine_purge(struct engine *engine, struct purge *purge, struct error *error)
{
    struct totals totals;
    engine_catch_up(engine);
    enum status status = catalog_read_totals(engine->catalog, &totals, error);
    if (status != STATUS_OK || totals.newest_entry == 0)
        return status;

    int64_t asked = purge->filter.greatest_id;
    purge->greatest_id = asked > 0 && asked < totals.newest_entry ? asked : totals.newest_entry;
    if (purge->is_dry_run)
        return catalog_total_entries(engine->catalog, &purge->filter, &purge->totals, error);
    purge->filter.greatest_id = purge->greatest_id;
    return delete_in_batches(engine, purge, error);
}

enum status engine_find_location(struct engine *engine, struct location_id id,
                                 struct location_history *history, struct error *error)
{
    engine_catch_up(engine);
    return catalog_location_history(engine->catalog, id, history, error);
}

enum status engine_delete_location(struct engine *engine, struct location_id id,
                                   struct error *error)
{
    struct location_history history;
    enum status status = engine_find_location(engine, id, &history, error);
    if (status != STATUS_OK)
        return status;
    if (history.has_reader)
        return fail(error, STATUS_CONFLICT, "the Storage Location is being downloaded");

    int64_t number = history.location.number;
    struct purge purge = {.filter = {.least_id = number, .greatest_id = number}};
    status = delete_in_batches(engine, &purge, error);
    if (status == STATUS_OK)
        status = catalog_end_hold(engine->catalog, number, error);
    if (status == STATUS_OK)
        status = engine_step(engine, TASK_REAP, &(struct progress){0}, error);
    return status;
}

enum status engine_run_now(struct engine *engine, enum background_task task,
                           struct progress *progress, struct error *error)
{
    engine_catch_up(engine);
    engine->waiting_cleanups++;
    enum status status = engine_run(engine, task, progress, error);
    engine->waiting_cleanups--;
    return status;
}

void engine_cache_statistics(struct engine *engine, struct cache_statistics *statistics)
{
    cache_read_statistics(engine->cache, statistics);
}

void engine_reset_cache_statistics(struct engine *engine)
{
    cache_reset_statistics(engine->cache);
}
