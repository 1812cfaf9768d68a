#include "engine/space/ages.h"

#include "catalog/ages.h"

enum status age_cutoff(struct engine *engine, int64_t idle_ms, int64_t *cutoff, struct error *error)
{
    int64_t now = clock_steady(engine->runtime->clock);
    struct age_query query = {.witnessed_ms = now - engine->ages_asked_at, .age_ms = idle_ms};
    enum status status = catalog_find_age_cutoff(engine->catalog, &query, error);
    if (status == STATUS_OK)
        engine->ages_asked_at = now;
    *cutoff = query.cutoff;
    return status;
}
