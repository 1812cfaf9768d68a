#include "engine/space/removal.h"

#include "catalog/small_payloads.h"
#include "catalog/uploads.h"
#include "engine/restore/accesses.h"
#include "engine/restore/leases.h"
#include "engine/restore/matching.h"
#include "engine/space/dead_entries.h"

static bool share_generation(const struct victim *one, const struct victim *other)
{
    return strcmp(one->repository, other->repository) == 0 &&
           strcmp(one->version, other->version) == 0;
}

static void count_removal(struct engine *engine, const struct victim *victim,
                          enum removal_reason reason)
{
    static const enum metric counters[] = {
        [REMOVAL_EVICTED] = METRIC_REMOVED_EVICTED,
        [REMOVAL_EXPIRED] = METRIC_REMOVED_EXPIRED,
        [REMOVAL_NO_SPACE] = METRIC_REMOVED_NO_SPACE,
        [REMOVAL_DELETED] = METRIC_REMOVED_DELETED,
        [REMOVAL_DELETED_BY_JOB] = METRIC_REMOVED_DELETED,
        [REMOVAL_DANGLING] = METRIC_REMOVED_DANGLING,
        [REMOVAL_UNSYNCED] = METRIC_REMOVED_UNSYNCED,
        [REMOVAL_OVER_REPOSITORY_BUDGET] = METRIC_REMOVED_EVICTED,
        [REMOVAL_DAMAGED] = METRIC_REMOVED_DAMAGED,
        [REMOVAL_RULE_UNUSED] = METRIC_REMOVED_RETENTION,
        [REMOVAL_RULE_SURPLUS] = METRIC_REMOVED_RETENTION,
    };
    struct metrics *metrics = engine->runtime->metrics;
    REQUIRE(reason != REMOVAL_REPLACED && reason < COUNT_OF(counters));
    metric_add(metrics, counters[reason], 1);
    if (counters[reason] == METRIC_REMOVED_EVICTED || reason == REMOVAL_NO_SPACE)
        histogram_observe(&metrics->eviction_ages, &age_scale,
                          (engine_now(engine) - victim->recency) / SECOND_MS);
}

enum status entries_remove(struct engine *engine, struct victim *victims, size_t count,
                           enum removal_reason reason, struct progress *progress,
                           struct error *error)
{
    if (count == 0)
        return STATUS_OK;
    enum status status = catalog_remove_entries(engine->catalog, victims, count, reason, error);

    for (size_t index = 0; index < count; index++) {
        const struct victim *victim = &victims[index];
        if (index == 0 || !share_generation(victim, victim - 1))
            matches_invalidate(engine, victim->repository, victim->version);
        if (status == STATUS_OK && victim->removed) {
            progress->items++;
            progress->bytes += victim->size;
            usage_adjust(engine, -victim->size);
            count_removal(engine, victim, reason);
        }
    }
    return status;
}

enum status removal_prepare(struct engine *engine, struct error *error)
{
    enum status status = accesses_flush_all(engine, error);
    if (status == STATUS_OK)
        status = restores_flush(engine, error);
    return status == STATUS_OK ? leases_renew(engine, &(struct progress){0}, error) : status;
}

void folder_discard(struct engine *engine, struct location_id location, const struct object *kept)
{
    struct error error;
    if (!engine->store_is_down && store_remove(engine->store, location, kept, &error) != STATUS_OK)
        log_event(engine->runtime->log, LOG_WARNING, "left Orphaned Storage for the sweep",
                  LOG_TEXT("error", error.message));
}

void upload_abandon(struct engine *engine, struct location_id upload, enum status cause)
{
    enum removal_reason reason = REMOVAL_DROPPED_INCOMPLETE;
    if (cause == STATUS_TOO_LARGE)
        reason = REMOVAL_DROPPED_TOO_LARGE;
    else if (cause == STATUS_NO_SPACE)
        reason = REMOVAL_DROPPED_NO_SPACE;

    /* If this fails, the Upload is swept when it has been idle long enough. */
    struct error error;
    if (catalog_drop_upload(engine->catalog, upload, reason, &error) == STATUS_OK)
        folder_discard(engine, upload, NULL);
}

enum status locations_reap_early(struct engine *engine, struct hold_cut cut,
                                 struct progress *progress, struct error *error)
{
    struct locations reaped;
    if (!engine_may_delete(engine))
        return STATUS_OK;
    enum status status = catalog_reap(engine->catalog, cut, &reaped, error);
    if (status != STATUS_OK)
        return status;

    for (size_t index = 0; index < reaped.count; index++) {
        if (!is_in_database(reaped.items[index].object))
            folder_discard(engine, reaped.items[index].id, NULL);
        progress->items++;
        progress->bytes += reaped.items[index].size;
    }
    progress->more = reaped.count == LOCATION_BATCH;
    return STATUS_OK;
}

enum status locations_reap(struct engine *engine, struct progress *progress, struct error *error)
{
    return locations_reap_early(engine, (struct hold_cut){0}, progress, error);
}

enum status parts_drop(struct engine *engine, struct progress *progress, struct error *error)
{
    struct locations dropped;
    if (!engine_may_delete(engine))
        return STATUS_OK;
    enum status status = catalog_drop_parts(engine->catalog, &dropped, error);
    if (status != STATUS_OK)
        return status;

    for (size_t index = 0; index < dropped.count; index++) {
        const struct location *location = &dropped.items[index];
        const struct object whole = whole_object(location);
        folder_discard(engine, location->id, location->size > 0 ? &whole : NULL);
        progress->items++;
        progress->bytes += location->object == MERGED_OBJECT ? location->size : 0;
    }
    progress->more = dropped.count == LOCATION_BATCH;
    return STATUS_OK;
}
