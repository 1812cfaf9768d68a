#include "engine/health/database_health.h"

#include "catalog/installation.h"
#include "catalog/leases.h"
#include "catalog/usage.h"
#include "engine/access/follow_secrets.h"
#include "engine/restore/leases.h"
#include "engine/save/small_payloads.h"

int64_t engine_token_epoch(const struct engine *engine)
{
    return engine->token_epoch;
}

enum status engine_fresh_token_epoch(struct engine *engine, bool revoke, int64_t *epoch,
                                     struct error *error)
{
    enum status status = catalog_token_epoch(engine->catalog, revoke, epoch, error);
    if (status != STATUS_OK)
        return status;

    /* It only rises, so a slow read cannot undo a revocation. */
    int64_t known = engine->token_epoch;
    while (known < *epoch && !atomic_compare_exchange_weak(&engine->token_epoch, &known, *epoch))
        continue;
    *epoch = engine->token_epoch;
    return STATUS_OK;
}

/* Readers cannot renew their leases during an outage, so it is done for them before anything is
 * deleted. One that began while the database took no writes has no row yet, hence the pause. */
static enum status protect_readers(struct engine *engine, bool saw_outage, struct error *error)
{
    int64_t revived = 0;
    enum status status = catalog_revive_readers(engine->catalog, LEASE_RENEWAL_MS, &revived, error);
    if (saw_outage || revived > 0)
        engine->deletes_paused_until = engine_now(engine) + RECONNECTING_MS;
    return status;
}

enum status database_detect_past_outage(struct engine *engine, struct error *error)
{
    return catalog_is_shared(engine->catalog) ? protect_readers(engine, false, error) : STATUS_OK;
}

enum status database_health_check(struct engine *engine, struct progress *progress,
                                  struct error *error)
{
    (void)progress;
    struct metrics *metrics = engine->runtime->metrics;
    int64_t epoch = 0;
    int64_t usage = 0;

    enum status status = engine_fresh_token_epoch(engine, false, &epoch, error);
    if (status == STATUS_OK)
        status = secrets_follow(engine, error);
    if (status == STATUS_OK)
        status = catalog_usage(engine->catalog, "", &usage, error);
    if (status == STATUS_OK)
        status = small_payloads_measure(engine, error);
    if (status == STATUS_OK && engine->database_is_down)
        status = protect_readers(engine, true, error);
    engine->database_is_down = status != STATUS_OK;
    metric_set(metrics, METRIC_DATABASE_UP, status == STATUS_OK);
    if (status != STATUS_OK)
        return status;
    engine->usage_bytes = usage;
    metric_set(metrics, METRIC_STORAGE_BYTES, usage);
    return STATUS_OK;
}
