#include "engine/rules/budgets.h"

int64_t repository_budget(struct engine *engine, const char *repository)
{
    (void)repository;
    return least_repository_budget(engine);
}

int64_t least_repository_budget(struct engine *engine)
{
    return engine->settings->cache_repository_max_size_bytes;
}
