#include "engine/health/database_health.h"

#include "catalog/installation.h"
#include "catalog/outages.h"
#include "catalog/usage.h"
#include "engine/access/follow_secrets.h"
#include "engine/restore/leases.h"
#include "engine/save/small_payloads.h"

/* What is assumed of an outage that this replica did not see. */
#define LONGEST_OUTAGE_MS DAY_MS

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

static enum status recover(struct engine *engine, int64_t outage_ms, struct error *error)
{
    enum status status = catalog_discount_outage(engine->catalog, outage_ms, error);
    engine->deletes_paused_until = engine_now(engine) + RECONNECTING_MS;
    return status;
}

enum status database_detect_past_outage(struct engine *engine, struct error *error)
{
    int64_t lapsing = 0;
    if (!catalog_is_shared(engine->catalog))
        return STATUS_OK;
    enum status status =
        catalog_count_lapsing_readers(engine->catalog, LEASE_RENEWAL_MS, &lapsing, error);
    return lapsing > 0 ? recover(engine, LONGEST_OUTAGE_MS, error) : status;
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
    const int64_t now = clock_steady(engine->runtime->clock);
    if (status == STATUS_OK && engine->database_is_down)
        status = recover(engine, now - engine->database_seen_at, error);
    engine->database_is_down = status != STATUS_OK;
    metric_set(metrics, METRIC_DATABASE_UP, status == STATUS_OK);
    if (status != STATUS_OK)
        return status;
    engine->database_seen_at = now;
    engine->usage_bytes = usage;
    metric_set(metrics, METRIC_STORAGE_BYTES, usage);
    return STATUS_OK;
}
