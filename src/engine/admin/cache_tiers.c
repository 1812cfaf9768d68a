#include "engine/cache_tiers.h"

#include "engine/state.h"

void engine_cache_statistics(struct engine *engine, struct cache_statistics *statistics)
{
    cache_read_statistics(engine->cache, statistics);
}

void engine_reset_cache_statistics(struct engine *engine)
{
    cache_reset_statistics(engine->cache);
}
