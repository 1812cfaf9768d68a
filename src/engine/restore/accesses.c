/* Records Cache Accesses without making a lookup wait for a write.
 *
 * An entry's first access joins a pending list, which a task writes within a second, since another
 * replica may be about to delete the entry's bytes. Further accesses within a minute are less
 * urgent. They add up in a slot chosen by the location, and join the list when that minute ends or
 * another location needs the slot. So a popular entry costs one write a minute. */
#include "engine/restore/accesses.h"

#include "base/memory.h"
#include "catalog/usage.h"

#include <pthread.h>
#include <stdlib.h>

#define REPEAT_WAIT_MS MINUTE_MS

enum {
    SLOT_COUNT = 128 * 1024,
    PENDING_MAX_BYTES = 2 * MIB,
    /* With room for every slot's repeats, and for what a failed write puts back. */
    PENDING_LIMIT_BYTES = 16 * MIB,
    ACCESSES_PER_TRANSACTION = 2048,
};

struct slot {
    struct access repeats; /* `at` is 0 if there are none */
    int64_t queued_at;     /* when an access to this location last joined the pending ones */
};

struct accesses {
    pthread_mutex_t flushing;
    pthread_mutex_t lock;
    struct buffer pending;  /* of struct access */
    int64_t repeats_due_at; /* 0 while no slot has any */
    struct slot slots[SLOT_COUNT];
};

struct accesses *accesses_open(void)
{
    struct accesses *accesses = allocate(sizeof *accesses);
    pthread_mutex_init(&accesses->flushing, NULL);
    pthread_mutex_init(&accesses->lock, NULL);
    accesses->pending = buffer_with_limit(PENDING_LIMIT_BYTES);
    return accesses;
}

void accesses_close(struct accesses *accesses)
{
    pthread_mutex_destroy(&accesses->flushing);
    pthread_mutex_destroy(&accesses->lock);
    buffer_free(&accesses->pending);
    free(accesses);
}

static void queue(struct accesses *accesses, const struct access *access)
{
    buffer_append(&accesses->pending, access, sizeof *access);
}

static void queue_repeats(struct accesses *accesses, struct slot *slot)
{
    if (slot->repeats.at == 0)
        return;
    queue(accesses, &slot->repeats);
    slot->queued_at = slot->repeats.at;
    slot->repeats = (struct access){.location = slot->repeats.location};
}

/* False if too much is pending already. */
static bool try_to_record(struct accesses *accesses, struct access access)
{
    struct slot *slot = &accesses->slots[access.location % SLOT_COUNT];
    if (slot->repeats.location == access.location && access.at - slot->queued_at < REPEAT_WAIT_MS) {
        slot->repeats.at = access.at;
        slot->repeats.hits += access.hits;
        if (accesses->repeats_due_at == 0)
            accesses->repeats_due_at = access.at + REPEAT_WAIT_MS;
        return true;
    }
    if (accesses->pending.size >= PENDING_MAX_BYTES)
        return false;
    queue_repeats(accesses, slot);
    queue(accesses, &access);
    *slot = (struct slot){{.location = access.location}, access.at};
    return true;
}

void accesses_record(struct engine *engine, int64_t location, bool is_hit)
{
    const struct access access = {location, engine_now(engine), is_hit};
    struct error error;
    bool is_recorded = false;

    /* A hold depends on each access, so a full batch slows lookups down rather than lose one. */
    do {
        pthread_mutex_lock(&engine->accesses->lock);
        is_recorded = try_to_record(engine->accesses, access);
        pthread_mutex_unlock(&engine->accesses->lock);
    } while (!is_recorded &&
             accesses_flush_due(engine, &(struct progress){0}, &error) == STATUS_OK);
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
    /* A large batch is all given the present time, so that it adds to the end of the recency index.
     */
    int64_t now = engine_now(engine);
    for (size_t index = 0; count > ACCESSES_PER_TRANSACTION && index < count; index++)
        accesses[index].at = now;

    while (count > 0) {
        size_t taken = count < ACCESSES_PER_TRANSACTION ? count : ACCESSES_PER_TRANSACTION;
        enum status status = catalog_record_accesses(engine->catalog, accesses, taken, error);
        if (status != STATUS_OK) {
            pthread_mutex_lock(&engine->accesses->lock);
            buffer_append(&engine->accesses->pending, accesses, count * sizeof *accesses);
            pthread_mutex_unlock(&engine->accesses->lock);
            return status;
        }
        accesses += taken;
        count -= taken;
    }
    return STATUS_OK;
}

static enum status flush(struct engine *engine, int64_t due_by, struct progress *progress,
                         struct error *error)
{
    struct accesses *accesses = engine->accesses;
    pthread_mutex_lock(&accesses->flushing);

    pthread_mutex_lock(&accesses->lock);
    if (accesses->repeats_due_at != 0 && accesses->repeats_due_at <= due_by) {
        for (size_t index = 0; index < SLOT_COUNT; index++)
            queue_repeats(accesses, &accesses->slots[index]);
        accesses->repeats_due_at = 0;
    }
    struct buffer taken = accesses->pending;
    accesses->pending = buffer_with_limit(PENDING_LIMIT_BYTES);
    pthread_mutex_unlock(&accesses->lock);

    struct access *items = (struct access *)taken.data;
    size_t count = combine(items, taken.size / sizeof *items);
    enum status status = write_accesses(engine, items, count, error);
    progress->items += (int64_t)count;
    buffer_free(&taken);

    pthread_mutex_unlock(&accesses->flushing);
    return status;
}

enum status accesses_flush_due(struct engine *engine, struct progress *progress,
                               struct error *error)
{
    return flush(engine, engine->is_stopping ? INT64_MAX : engine_now(engine), progress, error);
}

enum status accesses_flush_all(struct engine *engine, struct error *error)
{
    return flush(engine, INT64_MAX, &(struct progress){0}, error);
}
