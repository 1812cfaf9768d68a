/* Keeps some of the volume free: 5% of it, and 1 GiB at most. That amount is the floor.
 *
 * When free space is under the floor, what costs users least is deleted first: bytes that were due
 * for deletion anyway, uploads that have been idle for 2 minutes, evicted payloads that were kept
 * for pending downloads, and only then entries. Something else may be filling the volume, so at
 * most half of the cache is evicted in an hour. After that, saves are refused. */
#include "engine/space/free_space.h"

#include "base/memory.h"
#include "catalog/usage.h"
#include "engine/space/removal.h"
#include "engine/space/sweeps.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#define FLOOR_MAX_BYTES GIB

enum {
    FLOOR_PERCENT = 5,
    /* Writers check so often that this many can write at once without using up the floor. */
    WRITERS_IN_FLOOR = 64,
};

struct free_space {
    _Atomic int64_t floor_bytes; /* 0 on a bucket */
    pthread_mutex_t regaining;
    /* They keep their places, so that each save need not pass the guarded entries again. */
    struct eviction_order sparing_buildkit;
    struct eviction_order sparing_none;
    int64_t hour_started_at;
    int64_t hour_peak_usage;
    int64_t hour_evicted_bytes;
};

struct free_space *free_space_open(void)
{
    struct free_space *free_space = allocate(sizeof *free_space);
    pthread_mutex_init(&free_space->regaining, NULL);
    free_space->sparing_buildkit.spares_buildkit_hits = true;
    return free_space;
}

void free_space_close(struct free_space *free_space)
{
    pthread_mutex_destroy(&free_space->regaining);
    eviction_order_restart(&free_space->sparing_buildkit);
    eviction_order_restart(&free_space->sparing_none);
    free(free_space);
}

enum status free_space_measure(struct engine *engine, struct error *error)
{
    const struct settings *settings = engine->settings;
    struct store_space space;
    enum status status = store_measure(engine->store, &space, error);
    if (status != STATUS_OK)
        return status;

    int64_t share = space.capacity_bytes / 100 * FLOOR_PERCENT;
    engine->free_space->floor_bytes = share < FLOOR_MAX_BYTES ? share : FLOOR_MAX_BYTES;
    engine->budget_bytes = settings->cache_max_size_bytes > 0
                               ? settings->cache_max_size_bytes
                               : (int64_t)((double)space.capacity_bytes *
                                           settings->cache_filesystem_max_usage_percent / 100);
    return STATUS_OK;
}

int64_t free_space_check_interval(const struct engine *engine)
{
    return engine->free_space->floor_bytes / WRITERS_IN_FLOOR;
}

/* Negative above the floor. A volume that cannot be measured counts as having room: a write that
 * does not fit will say so. */
static int64_t shortfall(struct engine *engine)
{
    struct store_space space;
    struct error error;
    if (engine->free_space->floor_bytes == 0 ||
        store_measure(engine->store, &space, &error) != STATUS_OK)
        return -INT64_MAX;
    return engine->free_space->floor_bytes - space.free_bytes;
}

bool free_space_has_room(struct engine *engine, int64_t bytes)
{
    return bytes <= -shortfall(engine);
}

/* Keeps the victims, from the front, that fit in what is left of this hour's allowance. */
static enum status apply_hourly_allowance(struct engine *engine, struct victims *victims,
                                          struct error *error)
{
    struct free_space *free_space = engine->free_space;
    int64_t usage = 0;
    enum status status = catalog_usage(engine->catalog, "", &usage, error);
    if (status != STATUS_OK)
        return status;

    int64_t now = engine_now(engine);
    if (now - free_space->hour_started_at >= HOUR_MS) {
        free_space->hour_started_at = now;
        free_space->hour_peak_usage = 0;
        free_space->hour_evicted_bytes = 0;
    }
    if (usage > free_space->hour_peak_usage)
        free_space->hour_peak_usage = usage;

    /* An hour's first victim may be of any size, or one large entry would block saves for ever. */
    int64_t evicted = free_space->hour_evicted_bytes;
    size_t count = 0;
    while (count < victims->count && (evicted == 0 || evicted + victims->items[count].size <=
                                                          free_space->hour_peak_usage / 2))
        evicted += victims->items[count++].size;
    victims->count = count;
    return STATUS_OK;
}

/* The bytes are freed by the next reaping. */
static enum status evict(struct engine *engine, struct hold_cut cut, struct progress *progress,
                         struct error *error)
{
    struct eviction_order *order = cut.longest_hold_ms < BUILDKIT_HOLD_MS
                                       ? &engine->free_space->sparing_buildkit
                                       : &engine->free_space->sparing_none;
    struct victims victims;
    struct progress evicted = {0};

    enum status status = eviction_order_next(engine, order, cut.wanted_bytes, &victims, error);
    bool is_still_looking = victims.count == 0 && victims.more;
    if (status == STATUS_OK)
        status = apply_hourly_allowance(engine, &victims, error);
    if (status == STATUS_OK)
        status =
            entries_remove(engine, victims.items, victims.count, REMOVAL_NO_SPACE, &evicted, error);
    engine->free_space->hour_evicted_bytes += evicted.bytes;
    progress->items += evicted.items;
    /* Try again even if none was removed: another replica took them, or they were just hit. */
    progress->more = status == STATUS_OK && (victims.count > 0 || is_still_looking);
    return status;
}

static enum status cut_holds_or_evict(struct engine *engine, struct hold_cut cut,
                                      struct progress *freed, struct error *error)
{
    enum status status = locations_reap_early(engine, cut, freed, error);
    return status == STATUS_OK && freed->items == 0 ? evict(engine, cut, freed, error) : status;
}

/* Tries each way in turn, until one finds something. What BuildKit has hit goes last of all, since
 * its loss fails a build. */
static enum status free_some(struct engine *engine, int64_t wanted_bytes, struct progress *freed,
                             struct error *error)
{
    enum status status = locations_reap(engine, freed, error);
    if (status == STATUS_OK && freed->items == 0)
        status = parts_drop(engine, freed, error);
    if (status == STATUS_OK && freed->items == 0)
        status = uploads_drop_idle(engine, UPLOAD_TAKEOVER_MS, freed, error);
    if (status == STATUS_OK && freed->items == 0)
        status = cut_holds_or_evict(engine, (struct hold_cut){wanted_bytes, HOLD_MS}, freed, error);
    if (status == STATUS_OK && freed->items == 0 && !freed->more)
        status = cut_holds_or_evict(engine, (struct hold_cut){wanted_bytes, BUILDKIT_HOLD_MS},
                                    freed, error);
    return status;
}

static enum status regain(struct engine *engine, struct progress *progress, struct error *error)
{
    int64_t wanted_bytes = shortfall(engine);
    enum status status = wanted_bytes > 0 ? removal_prepare(engine, error) : STATUS_OK;

    while (status == STATUS_OK && wanted_bytes > 0) {
        struct progress freed = {0};
        if (engine_may_delete(engine) && !engine->is_stopping)
            status = free_some(engine, wanted_bytes, &freed, error);
        progress->items += freed.items;
        progress->bytes += freed.bytes;

        /* Some filesystems show freed space late, so believe the better of the two figures. */
        int64_t measured = shortfall(engine);
        wanted_bytes =
            wanted_bytes - freed.bytes < measured ? wanted_bytes - freed.bytes : measured;
        if (status == STATUS_OK && wanted_bytes > 0 && freed.items == 0 && !freed.more)
            return fail(error, STATUS_NO_SPACE,
                        "the cache's volume is full: free space is %" PRId64
                        " bytes under its floor, and nothing more may be evicted for now",
                        wanted_bytes);
    }
    return status;
}

static enum status regain_if_lost(struct engine *engine, struct progress *progress,
                                  struct error *error)
{
    if (shortfall(engine) <= 0)
        return STATUS_OK;
    pthread_mutex_lock(&engine->free_space->regaining);
    enum status status = regain(engine, progress, error);
    pthread_mutex_unlock(&engine->free_space->regaining);
    return status;
}

enum status free_space_admit(struct engine *engine, struct error *error)
{
    return regain_if_lost(engine, &(struct progress){0}, error);
}

enum status free_space_keep(struct engine *engine, struct progress *progress, struct error *error)
{
    enum status status = free_space_measure(engine, error);
    return status == STATUS_OK ? regain_if_lost(engine, progress, error) : status;
}
