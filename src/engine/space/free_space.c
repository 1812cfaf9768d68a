/* Keeps some of the volume free: 5% of its bytes and of its inodes, up to a most for each. That
 * amount is the floor.
 *
 * Under the floor, what costs users least is deleted first: bytes that were due for deletion
 * anyway, uploads that have been idle for 2 minutes, and evicted payloads that were kept for
 * pending downloads. Next, a repository with much overhead (catalog/overhead.h) pays for it. Only
 * then are entries evicted in the usual order. Small payloads in the database are
 * passed over and left out of usage, since its files do not shrink.
 *
 * Something else may be filling the volume, or its figures may be wrong. So usage is never taken
 * below half of its peak in the hour, which a cache that only turns over never comes near. The hour
 * does not end while deleting seems to free nothing. */
#include "engine/space/free_space.h"

#include "base/memory.h"
#include "base/text.h"
#include "catalog/overhead.h"
#include "catalog/small_payloads.h"
#include "catalog/totals.h"
#include "catalog/uploads.h"
#include "catalog/usage.h"
#include "engine/space/removal.h"
#include "engine/space/sweeps.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define FLOOR_MAX_BYTES GIB
/* A dropped Upload's space comes free only once its writers have noticed, and closed its files. */
#define WRITERS_CLOSE_MS (10 * SECOND_MS)

enum {
    FLOOR_PERCENT = 5,
    FLOOR_MAX_INODES = 4096,
    /* Writers check so often that this many can write at once without using up the floor. */
    WRITERS_IN_FLOOR = 64,
    /* Overhead up to this share of the peak usage is ordinary, and all repositories bear it. */
    ORDINARY_OVERHEAD_DIVISOR = 6,
};

struct free_space {
    _Atomic int64_t floor_bytes; /* 0 on a bucket */
    int64_t capacity_bytes;      /* that the Storage Budget follows from */

    pthread_mutex_t regaining; /* for the rest */
    /* They keep their places, so that each save need not pass the guarded entries again. */
    struct eviction_order of_one_repository;
    struct eviction_order sparing_buildkit;
    struct eviction_order sparing_none;
    int64_t hour_started_at; /* by clock_steady, as is the next */
    int64_t writers_closed_at;
    bool has_evicted; /* in this hour, as is the next */
    bool has_deleting_helped;
};

struct free_space *free_space_open(const struct clock *clock)
{
    struct free_space *free_space = allocate(sizeof *free_space);
    pthread_mutex_init(&free_space->regaining, NULL);
    free_space->of_one_repository.is_for_repository_budget = true;
    free_space->of_one_repository.spares_buildkit_hits = true;
    free_space->sparing_buildkit.spares_buildkit_hits = true;
    free_space->hour_started_at = clock_steady(clock);
    return free_space;
}

void free_space_close(struct free_space *free_space)
{
    pthread_mutex_destroy(&free_space->regaining);
    eviction_order_restart(&free_space->of_one_repository);
    eviction_order_restart(&free_space->sparing_buildkit);
    eviction_order_restart(&free_space->sparing_none);
    free(free_space);
}

/* A volume cannot be smaller than what it holds, and a budget from such a reply would evict it. */
static enum status follow_capacity(struct engine *engine, int64_t capacity, struct error *error)
{
    int64_t usage = 0;
    enum status status = catalog_store_usage(engine->catalog, &usage, error);
    if (status == STATUS_OK && capacity >= usage) {
        engine->free_space->capacity_bytes = capacity;
        engine->budget_bytes =
            (int64_t)((double)capacity * engine->settings->cache_filesystem_max_usage_percent /
                      100);
    }
    return status;
}

enum status free_space_measure(struct engine *engine, struct error *error)
{
    struct store_space space;
    enum status status = store_measure(engine->store, &space, error);
    if (status != STATUS_OK)
        return status;

    engine->free_space->floor_bytes =
        MIN(space.capacity_bytes / 100 * FLOOR_PERCENT, FLOOR_MAX_BYTES);
    if (engine->settings->cache_max_size_bytes > 0)
        engine->budget_bytes = engine->settings->cache_max_size_bytes;
    else if (space.capacity_bytes != engine->free_space->capacity_bytes)
        status = follow_capacity(engine, space.capacity_bytes, error);
    return status;
}

int64_t free_space_check_interval(const struct engine *engine)
{
    return engine->free_space->floor_bytes / WRITERS_IN_FLOOR;
}

/* How far the volume is under its floor. Negative above it. */
struct shortage {
    int64_t bytes;
    int64_t inodes;
};

/* A volume that cannot be measured counts as having room: a write that does not fit will say so. */
static struct shortage measure_shortage(struct engine *engine)
{
    struct store_space space;
    struct error error;
    if (engine->free_space->floor_bytes == 0 ||
        store_measure(engine->store, &space, &error) != STATUS_OK)
        return (struct shortage){.bytes = -INT64_MAX};
    return (struct shortage){
        engine->free_space->floor_bytes - MAX(space.free_bytes, 0),
        MIN(space.inodes / 100 * FLOOR_PERCENT, FLOOR_MAX_INODES) - MAX(space.free_inodes, 0),
    };
}

/* A file of any size frees an inode, so for those one payload goes at a time. */
static int64_t bytes_to_free(struct shortage shortage)
{
    return shortage.inodes > 0 ? MAX(shortage.bytes, 1) : shortage.bytes;
}

bool free_space_has_room(struct engine *engine, int64_t bytes)
{
    return bytes <= -bytes_to_free(measure_shortage(engine));
}

enum status free_space_could_hold(struct engine *engine, int64_t bytes, struct error *error)
{
    struct totals totals;
    int64_t usage = 0;
    if (bytes <= free_space_check_interval(engine))
        return STATUS_OK;
    int64_t room = -measure_shortage(engine).bytes;
    if (bytes <= room)
        return STATUS_OK;
    enum status status = catalog_read_totals(engine->catalog, &totals, error);
    if (status == STATUS_OK)
        status = catalog_store_usage(engine->catalog, &usage, error);
    if (status != STATUS_OK)
        return status;
    room += usage + totals.held_bytes + totals.upload_bytes;
    if (bytes <= room)
        return STATUS_OK;
    return fail(error, STATUS_NO_SPACE,
                "the volume has space for only %" PRId64 " bytes, even with an empty cache",
                MAX(room, 0));
}

/* One attempt to free some space. */
struct attempt {
    struct engine *engine;
    int64_t wanted_bytes;
    struct progress freed;
};

static bool found_nothing(enum status status, const struct attempt *attempt)
{
    return status == STATUS_OK && attempt->freed.items == 0 && !attempt->freed.more;
}

/* Stops once usage is down to `least_usage`. The bytes are freed by the next reaping. */
static enum status evict(struct attempt *attempt, struct eviction_order *order, int64_t least_usage,
                         struct error *error)
{
    struct engine *engine = attempt->engine;
    struct victims victims;
    struct progress evicted = {0};
    int64_t usage = 0;

    order->spares_small_payloads = true;
    enum status status = eviction_order_next(engine, order, attempt->wanted_bytes, &victims, error);
    if (status == STATUS_OK)
        status = catalog_store_usage(engine->catalog, &usage, error);
    if (status != STATUS_OK || usage <= least_usage)
        return status;

    size_t count = 0;
    while (count < victims.count && usage > least_usage)
        usage -= victims.items[count++].size;
    status = entries_remove(engine, victims.items, count, REMOVAL_NO_SPACE, &evicted, error);
    attempt->freed.items += evicted.items;
    engine->free_space->has_evicted |= evicted.items > 0;
    /* Try again even if none was removed: another replica took them, or they were just hit. */
    attempt->freed.more = victims.more;
    return status;
}

static enum status cut_holds(struct attempt *attempt, int64_t longest_hold_ms,
                             const char *repository, struct error *error)
{
    const struct hold_cut cut = {attempt->wanted_bytes, longest_hold_ms, repository};
    return locations_reap_early(attempt->engine, cut, &attempt->freed, error);
}

static void drop_largest_upload(struct attempt *attempt, const struct overhead *overhead)
{
    struct engine *engine = attempt->engine;
    upload_abandon(engine, overhead->largest_upload, STATUS_NO_SPACE);
    engine->free_space->writers_closed_at = clock_steady(engine->runtime->clock) + WRITERS_CLOSE_MS;
    attempt->freed = (struct progress){.items = 1, .bytes = overhead->largest_upload_bytes};
}

/* The repository pays with its entries, and then with the overhead itself. Payloads that are known
 * to fit are spared that, since they would displace others' entries once finished anyway. */
static enum status charge_for_overhead(struct attempt *attempt, int64_t peak, struct error *error)
{
    struct eviction_order *order = &attempt->engine->free_space->of_one_repository;
    const int64_t ordinary_bytes = peak / ORDINARY_OVERHEAD_DIVISOR;
    struct overhead overhead;
    enum status status = catalog_largest_overhead(attempt->engine->catalog, &overhead, error);
    if (status != STATUS_OK || overhead.bytes <= ordinary_bytes)
        return status;

    if (strcmp(order->repository, overhead.repository) != 0) {
        eviction_order_restart(order);
        text_copy(order->repository, sizeof order->repository, overhead.repository);
    }
    /* A payload of a declared size replaces what is evicted for it, so the cache does not shrink.
     */
    status = evict(attempt, order, peak / 2 - overhead.declared_bytes, error);
    bool is_known_to_fit =
        overhead.bytes - overhead.declared_bytes <= ordinary_bytes && overhead.bytes <= peak / 2;
    if (!found_nothing(status, attempt) || is_known_to_fit)
        return status;
    if (overhead.largest_upload_bytes == 0)
        return cut_holds(attempt, BUILDKIT_HOLD_MS, overhead.repository, error);
    drop_largest_upload(attempt, &overhead);
    return STATUS_OK;
}

/* Tries each way in turn, until one finds something. What BuildKit has hit goes last of all, since
 * its loss fails a build. */
static enum status free_some(struct attempt *attempt, struct error *error)
{
    struct engine *engine = attempt->engine;
    int64_t peak = 0;

    enum status status = locations_reap(engine, &attempt->freed, error);
    if (found_nothing(status, attempt))
        status = parts_drop(engine, &attempt->freed, error);
    if (found_nothing(status, attempt))
        status = uploads_drop_idle(engine, UPLOAD_TAKEOVER_MS, &attempt->freed, error);
    if (found_nothing(status, attempt))
        status = cut_holds(attempt, HOLD_MS, NULL, error);
    if (found_nothing(status, attempt))
        status = catalog_peak_usage(engine->catalog, false, &peak, error);
    if (found_nothing(status, attempt))
        status = charge_for_overhead(attempt, peak, error);
    if (found_nothing(status, attempt))
        status = evict(attempt, &engine->free_space->sparing_buildkit, peak / 2, error);
    if (found_nothing(status, attempt))
        status = cut_holds(attempt, BUILDKIT_HOLD_MS, NULL, error);
    if (found_nothing(status, attempt))
        status = catalog_small_payload_bytes(engine->catalog,
                                             &engine->free_space->sparing_none.spared_bytes, error);
    if (found_nothing(status, attempt))
        status = evict(attempt, &engine->free_space->sparing_none, peak / 2, error);
    return status;
}

static enum status renew_hour(struct engine *engine, bool is_short, struct error *error)
{
    struct free_space *free_space = engine->free_space;
    int64_t now = clock_steady(engine->runtime->clock);
    if (now - free_space->hour_started_at < HOUR_MS ||
        (is_short && free_space->has_evicted && !free_space->has_deleting_helped))
        return STATUS_OK;
    free_space->hour_started_at = now;
    free_space->has_evicted = free_space->has_deleting_helped = false;
    return catalog_peak_usage(engine->catalog, true, &(int64_t){0}, error);
}

static enum status refuse(struct shortage shortage, struct error *error)
{
    bool lacks_bytes = shortage.bytes > 0;
    return fail(error, STATUS_NO_SPACE,
                "the cache's volume is full: free space is %" PRId64
                " %s under its floor, and nothing more may be evicted for now",
                lacks_bytes ? shortage.bytes : shortage.inodes, lacks_bytes ? "bytes" : "inodes");
}

static enum status regain(struct engine *engine, struct progress *progress, struct error *error)
{
    struct free_space *free_space = engine->free_space;
    struct shortage shortage = measure_shortage(engine);
    const int64_t first_wanted = bytes_to_free(shortage);

    enum status status = renew_hour(engine, first_wanted > 0, error);
    bool is_waiting_for_writers =
        clock_steady(engine->runtime->clock) < free_space->writers_closed_at &&
        shortage.bytes <= free_space->floor_bytes / 2 && shortage.inodes <= 0;
    if (status != STATUS_OK || first_wanted <= 0 || is_waiting_for_writers)
        return status;

    status = removal_prepare(engine, error);
    while (status == STATUS_OK && bytes_to_free(shortage) > 0) {
        struct attempt attempt = {.engine = engine, .wanted_bytes = bytes_to_free(shortage)};
        if (engine_may_delete(engine) && !engine->is_stopping)
            status = free_some(&attempt, error);
        progress->items += attempt.freed.items;
        progress->bytes += attempt.freed.bytes;

        struct shortage measured = measure_shortage(engine);
        free_space->has_deleting_helped |= bytes_to_free(measured) <= first_wanted / 2;
        /* Some filesystems show freed space late, so believe the better of the two figures. */
        shortage.bytes = MIN(shortage.bytes - attempt.freed.bytes, measured.bytes);
        shortage.inodes = measured.inodes;
        if (found_nothing(status, &attempt) && bytes_to_free(shortage) > 0)
            return refuse(shortage, error);
    }
    return status;
}

static enum status regain_in_turn(struct engine *engine, struct progress *progress,
                                  struct error *error)
{
    pthread_mutex_lock(&engine->free_space->regaining);
    enum status status = regain(engine, progress, error);
    pthread_mutex_unlock(&engine->free_space->regaining);
    return status;
}

enum status free_space_admit(struct engine *engine, struct error *error)
{
    if (free_space_has_room(engine, 0))
        return STATUS_OK;
    return regain_in_turn(engine, &(struct progress){0}, error);
}

enum status free_space_admit_to(struct engine *engine, struct location_id upload,
                                struct error *error)
{
    if (free_space_has_room(engine, 0))
        return STATUS_OK;
    enum status status = regain_in_turn(engine, &(struct progress){0}, error);
    if (status == STATUS_OK &&
        catalog_touch_upload(engine->catalog, upload, error) == STATUS_ABSENT)
        return fail(error, STATUS_NO_SPACE,
                    "the cache's volume is full, and this repository's unfinished uploads need "
                    "more space than may be evicted for them");
    return status;
}

enum status free_space_keep(struct engine *engine, struct progress *progress, struct error *error)
{
    enum status status = free_space_measure(engine, error);
    return status == STATUS_OK ? regain_in_turn(engine, progress, error) : status;
}
