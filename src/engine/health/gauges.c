#include "engine/health/gauges.h"

#include "engine/explain.h"

/* A failure is ignored here, since the store's health check reports it. */
static void measure_store(struct engine *engine)
{
    struct metrics *metrics = engine->runtime->metrics;
    struct store_space space;
    struct error error;
    metric_set(metrics, METRIC_BUDGET_BYTES, engine->budget_bytes);
    if (store_measure(engine->store, &space, &error) != STATUS_OK)
        return;
    metric_set(metrics, METRIC_CAPACITY_BYTES, space.capacity_bytes);
    metric_set(metrics, METRIC_FREE_BYTES, space.free_bytes);
}

enum status engine_read_totals(struct engine *engine, struct totals *totals, struct error *error)
{
    struct metrics *metrics = engine->runtime->metrics;
    measure_store(engine);
    enum status status = catalog_read_totals(engine->catalog, totals, error);
    if (status != STATUS_OK)
        return status;
    metric_set(metrics, METRIC_ENTRIES, totals->entries);
    metric_set(metrics, METRIC_OPEN_UPLOADS, totals->uploads);
    metric_set(metrics, METRIC_LEASES, totals->leases);
    return STATUS_OK;
}

enum status gauges_update(struct engine *engine, struct progress *progress, struct error *error)
{
    (void)progress;
    return engine_read_totals(engine, &(struct totals){0}, error);
}
