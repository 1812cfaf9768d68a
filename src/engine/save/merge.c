/* 1. A Merge commits only while its lease is live, and after its object is durable.
 * 2. Any two Merges of a location write the same bytes, so a late one can harm no reader.
 * 3. The Parts are left for parts_drop, which waits for their readers. */
#include "engine/save/merge.h"

#include "engine/health/verify.h"
#include "engine/restore/leases.h"
#include "engine/restore/validation.h"
#include "engine/space/free_space.h"

struct merge {
    struct engine *engine;
    struct lease *lease;
    struct location location;
};

static bool is_cancelled(void *context)
{
    const struct merge *merge = context;
    return merge->engine->is_stopping || !lease_is_live(merge->engine, merge->lease);
}

static enum status join(struct merge *merge, struct error *error)
{
    struct engine *engine = merge->engine;
    struct loaded_payload loaded;

    enum status status = payload_load(engine, &merge->location, &loaded, error);
    /* Otherwise damage in the local tier could be merged into the bucket unnoticed. */
    if (status == STATUS_OK)
        status = checksums_complete(engine, &merge->location, error);
    if (status == STATUS_OK)
        status = store_join(engine->store, &loaded.payload,
                            (struct cancellation){is_cancelled, merge}, error);
    payload_release(&loaded);
    if (status == STATUS_OK)
        status = catalog_commit_merge(engine->catalog, lease_row(merge->lease), error);
    return status;
}

static enum status postpone(const struct merge *merge, struct error *error)
{
    int64_t delay_ms = merge->engine->is_stopping ? 0 : MERGE_RETRY_MS;
    return catalog_postpone_merge(merge->engine->catalog, lease_row(merge->lease), delay_ms, error);
}

static enum status run_merge(struct merge *merge, struct progress *progress, struct error *error)
{
    struct engine *engine = merge->engine;

    /* The Parts serve meanwhile, so nothing is evicted for a Merge's sake. */
    if (!free_space_has_room(engine, merge->location.size))
        return postpone(merge, error);

    enum status status = join(merge, error);
    if (status == STATUS_OK) {
        metric_add(engine->runtime->metrics, METRIC_MERGES, 1);
        progress->items++;
        progress->bytes += merge->location.size;
        return STATUS_OK;
    }
    location_heal_after(engine, &merge->location, status, error);

    struct error later_error;
    enum status postponed = postpone(merge, &later_error);
    if (postponed == STATUS_OK && engine->is_stopping)
        return STATUS_OK;
    metric_add(engine->runtime->metrics, METRIC_FAILED_MERGES, 1);
    return status;
}

enum status merge_next(struct engine *engine, struct progress *progress, struct error *error)
{
    struct merge merge = {.engine = engine};
    if (engine->is_stopping)
        return STATUS_OK;
    enum status status = lease_take_for_merging(engine, &merge.lease, &merge.location, error);
    if (status != STATUS_OK)
        return status == STATUS_ABSENT ? STATUS_OK : status;

    status = run_merge(&merge, progress, error);
    lease_release(engine, merge.lease);
    progress->more = true;
    return status;
}
