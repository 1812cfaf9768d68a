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

/* The outage may last until the next check, so the pause is counted from then. */
static void pause_deleting(struct engine *engine)
{
    engine->deletes_paused_until = engine_now(engine) + DATABASE_CHECK_MS + LEASE_MS;
}

enum status database_detect_past_outage(struct engine *engine, struct error *error)
{
    int64_t lapsing = 0;
    if (!catalog_is_shared(engine->catalog))
        return STATUS_OK;
    enum status status =
        catalog_count_lapsing_readers(engine->catalog, LEASE_RENEWAL_MS, &lapsing, error);
    if (lapsing > 0)
        pause_deleting(engine);
    return status;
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
    metric_set(metrics, METRIC_DATABASE_UP, status == STATUS_OK);
    if (status != STATUS_OK) {
        pause_deleting(engine);
        return status;
    }
    engine->usage_bytes = usage;
    metric_set(metrics, METRIC_STORAGE_BYTES, usage);
    return STATUS_OK;
}
