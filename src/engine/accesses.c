#include "engine/accesses.h"

#include "base/memory.h"
#include "catalog/usage.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    PENDING_MAX_BYTES = 2 * MIB,
    ACCESSES_PER_TRANSACTION = 2048,
};

struct accesses {
    pthread_mutex_t flushing;
    pthread_mutex_t lock;
    struct buffer pending; /* of struct access */
};

struct accesses *accesses_open(void)
{
    struct accesses *accesses = allocate(sizeof *accesses);
    pthread_mutex_init(&accesses->flushing, NULL);
    pthread_mutex_init(&accesses->lock, NULL);
    accesses->pending = buffer_with_limit(PENDING_MAX_BYTES);
    return accesses;
}

void accesses_close(struct accesses *accesses)
{
    pthread_mutex_destroy(&accesses->flushing);
    pthread_mutex_destroy(&accesses->lock);
    buffer_free(&accesses->pending);
    free(accesses);
}

static bool add_pending(struct accesses *accesses, const struct access *added, size_t count)
{
    size_t size = count * sizeof *added;
    pthread_mutex_lock(&accesses->lock);
    bool fits = accesses->pending.size + size <= PENDING_MAX_BYTES;
    if (fits)
        buffer_append(&accesses->pending, added, size);
    pthread_mutex_unlock(&accesses->lock);
    return fits;
}

void accesses_record(struct engine *engine, int64_t location, bool is_hit)
{
    const struct access access = {location, engine_now(engine), is_hit};
    struct error error;
    /* A hold depends on each access, so a full batch slows lookups down rather than lose one. */
    while (!add_pending(engine->accesses, &access, 1) &&
           accesses_flush(engine, &(struct progress){0}, &error) == STATUS_OK)
        continue;
}

static int by_location(const void *left, const void *right)
{
    const struct access *one = left;
    const struct access *other = right;
    return (one->location > other->location) - (one->location < other->location);
}

/* Leaves one access for each location, in order, and returns how many. */
static size_t combine(struct access *accesses, size_t count)
{
    if (count == 0)
        return 0;
    qsort(accesses, count, sizeof *accesses, by_location);
    struct access *last = accesses;
    for (size_t index = 1; index < count; index++) {
        if (accesses[index].location != last->location) {
            *++last = accesses[index];
            continue;
        }
        last->hits += accesses[index].hits;
        if (accesses[index].at > last->at)
            last->at = accesses[index].at;
    }
    return (size_t)(last - accesses) + 1;
}

static enum status write_accesses(struct engine *engine, struct access *accesses, size_t count,
                                  struct error *error)
{
    /* Many accesses take one time, so that they fill the index on recency in order. */
    int64_t now = engine_now(engine);
    for (size_t index = 0; count > ACCESSES_PER_TRANSACTION && index < count; index++)
        accesses[index].at = now;

    while (count > 0) {
        size_t taken = count < ACCESSES_PER_TRANSACTION ? count : ACCESSES_PER_TRANSACTION;
        enum status status = catalog_record_accesses(engine->catalog, accesses, taken, error);
        if (status != STATUS_OK) {
            add_pending(engine->accesses, accesses, count);
            return status;
        }
        accesses += taken;
        count -= taken;
    }
    return STATUS_OK;
}

enum status accesses_flush(struct engine *engine, struct progress *progress, struct error *error)
{
    struct accesses *accesses = engine->accesses;
    pthread_mutex_lock(&accesses->flushing);

    pthread_mutex_lock(&accesses->lock);
    struct buffer taken = accesses->pending;
    accesses->pending = buffer_with_limit(PENDING_MAX_BYTES);
    pthread_mutex_unlock(&accesses->lock);

    struct access *items = (struct access *)taken.data;
    size_t count = combine(items, taken.size / sizeof *items);
    enum status status = write_accesses(engine, items, count, error);
    progress->items += (int64_t)count;
    buffer_free(&taken);

    pthread_mutex_unlock(&accesses->flushing);
    return status;
}
