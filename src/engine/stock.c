#include "engine/stock.h"

#include "catalog/stock.h"

enum status stock_take(struct engine *engine, struct progress *progress, struct error *error)
{
    (void)progress;
    struct metrics *metrics = engine->runtime->metrics;
    struct store_space space;
    struct stock stock;

    metric_set(metrics, METRIC_BUDGET_BYTES, engine->budget_bytes);
    enum status measured = store_measure(engine->store, &space, error);
    if (measured == STATUS_OK) {
        metric_set(metrics, METRIC_CAPACITY_BYTES, space.capacity_bytes);
        metric_set(metrics, METRIC_FREE_BYTES, space.free_bytes);
    }
    enum status status = catalog_take_stock(engine->catalog, &stock, error);
    if (status != STATUS_OK)
        return status;
    metric_set(metrics, METRIC_ENTRIES, stock.entries);
    metric_set(metrics, METRIC_OPEN_UPLOADS, stock.uploads);
    metric_set(metrics, METRIC_LEASES, stock.leases);
    return measured;
}
