#include "engine/space/sweeps.h"

#include "base/memory.h"
#include "catalog/leases.h"
#include "catalog/small_payloads.h"
#include "catalog/uploads.h"
#include "engine/health/marker.h"
#include "engine/space/removal.h"

#include <stdlib.h>

/* The orphan sweep works in short stretches between long rests, so that it takes little from
 * requests. */
enum {
    STRETCH_MS = 10,
    REST_MS = 200,
};

static void report_abandoned(const struct engine *engine, const struct dropped_upload *upload)
{
    metric_add(engine->runtime->metrics, METRIC_ABANDONED_UPLOADS, 1);
    log_event(engine->runtime->log, LOG_WARNING,
              upload->bytes > 0
                  ? "dropped an abandoned Upload"
                  : "dropped an Upload that got no byte: can runners reach the host of its URL?",
              LOG_TEXT("key", upload->key), LOG_TEXT("host", upload->host),
              LOG_NUMBER("bytes", upload->bytes));
}

enum status uploads_drop_idle(struct engine *engine, int64_t idle_ms, struct progress *progress,
                              struct error *error)
{
    struct dropped_uploads *dropped = allocate(sizeof *dropped);
    enum status status = catalog_drop_idle_uploads(engine->catalog, idle_ms, dropped, error);
    for (size_t index = 0; status == STATUS_OK && index < dropped->count; index++) {
        folder_discard(engine, dropped->items[index].id, NULL);
        report_abandoned(engine, &dropped->items[index]);
        progress->items++;
        progress->bytes += dropped->items[index].bytes;
    }
    progress->more = dropped->count == UPLOAD_BATCH;
    free(dropped);
    return status;
}

enum status uploads_sweep(struct engine *engine, struct progress *progress, struct error *error)
{
    if (!engine_may_delete(engine))
        return STATUS_OK;
    return uploads_drop_idle(engine, UPLOAD_ABANDONED_MS, progress, error);
}

enum status leases_sweep(struct engine *engine, struct progress *progress, struct error *error)
{
    int64_t purged = 0;
    if (!engine_may_delete(engine))
        return STATUS_OK;
    enum status status = catalog_purge_leases(engine->catalog, &purged, error);
    progress->items += purged;
    progress->more = purged > 0;
    return status;
}

struct orphan_sweep {
    struct engine *engine;
    int64_t older_than;
    int64_t rested_at;
    struct progress *progress;
    enum status status; /* of the last folder that failed */
    struct error problem;
};

/* A folder that is unused or settled stays so, which makes it safe to act on with no lock. */
static enum status sweep_folder(struct orphan_sweep *sweep, const struct stored_location *folder,
                                struct error *error)
{
    struct engine *engine = sweep->engine;
    enum folder_use use = FOLDER_IN_FLUX;
    struct location location = {0};

    enum status status = catalog_folder_use(engine->catalog, folder->id, &use, &location, error);
    bool keeps_object =
        use == FOLDER_SETTLED && location.size > 0 && !is_in_database(location.object);
    if (status != STATUS_OK || use == FOLDER_IN_FLUX || (keeps_object && folder->object_count <= 1))
        return status;

    const struct object whole = whole_object(&location);
    status = store_remove(engine->store, folder->id, keeps_object ? &whole : NULL, error);
    if (status == STATUS_OK) {
        sweep->progress->items++;
        sweep->progress->bytes += folder->bytes - (keeps_object ? location.size : 0);
    }
    return status;
}

static bool visit_folder(void *context, const struct stored_location *folder)
{
    struct orphan_sweep *sweep = context;
    if (monotonic_ms() - sweep->rested_at >= STRETCH_MS && sweep->engine->waiting_cleanups == 0) {
        sleep_ms(REST_MS);
        sweep->rested_at = monotonic_ms();
    }
    struct error error;
    enum status status =
        folder->newest_ms <= sweep->older_than ? sweep_folder(sweep, folder, &error) : STATUS_OK;
    if (status != STATUS_OK) {
        sweep->status = status;
        sweep->problem = error;
    }
    /* An outage ends the walk. One folder must not, or it would shield all that follow it. */
    return (status == STATUS_OK || engine_may_delete(sweep->engine)) && !sweep->engine->is_stopping;
}

enum status orphans_sweep(struct engine *engine, struct progress *progress, struct error *error)
{
    double grace_ms = engine->settings->orphaned_storage_grace_period_hours * (double)HOUR_MS;
    struct orphan_sweep sweep = {.engine = engine,
                                 .older_than = engine_now(engine) - (int64_t)grace_ms,
                                 .rested_at = monotonic_ms(),
                                 .progress = progress};

    enum status status = marker_require_ours(engine, error);
    if (status == STATUS_OK)
        status = store_walk(engine->store, visit_folder, &sweep, error);
    if (status == STATUS_OK && sweep.status != STATUS_OK)
        return fail(error, sweep.status, "%s", sweep.problem.message);
    return status;
}
