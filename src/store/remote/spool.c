#include "store/remote/spool.h"

#include "base/memory.h"
#include "store/write_buffer.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

/* A client has stalled if it takes this long to send the next PROGRESS_BYTES. */
#define STALL_MS (5 * SECOND_MS)
#define PROGRESS_BYTES (256 * KIB)
#define LOOK_FOR_STALLS_MS 200

enum {
    EXEMPT_PARTS = 4,
    /* A Part's first bytes, which never wait, are at most this fraction of the spool. */
    FIRST_BYTES_DIVISOR = 256,
};

struct spool {
    pthread_mutex_t lock;
    pthread_cond_t released;
    struct spooled_part *parts; /* oldest first */
    int64_t bytes;
};

struct spool *spool_open(void)
{
    struct spool *spool = allocate(sizeof *spool);
    pthread_mutex_init(&spool->lock, NULL);
    condition_init(&spool->released);
    return spool;
}

void spool_close(struct spool *spool)
{
    pthread_cond_destroy(&spool->released);
    pthread_mutex_destroy(&spool->lock);
    free(spool);
}

static const struct remote *remote_of(const struct spooled_part *part)
{
    return (struct remote *)part->writer.store;
}

static bool is_exempt(const struct spool *spool, const struct spooled_part *part)
{
    const struct spooled_part *old = spool->parts;
    for (int place = 0; old && place < EXEMPT_PARTS; place++, old = old->next)
        if (old == part)
            return true;
    return false;
}

static int64_t now_ms(const struct spooled_part *part)
{
    return clock_now(part->writer.store->runtime->clock);
}

static bool must_wait(const struct spooled_part *part, int64_t size)
{
    const struct remote *remote = remote_of(part);
    int64_t room =
        MIN(remote->store.runtime->settings->spool_max_size_bytes, tier_spare_bytes(remote->tier));
    return remote->spool->bytes + size > room && !is_exempt(remote->spool, part) &&
           part->key.object.size + size > MIN(PROGRESS_BYTES, room / FIRST_BYTES_DIVISOR);
}

/* Takes the Part off the list, and frees its room. Needs the lock. */
static void vacate(struct spool *spool, struct spooled_part *part)
{
    DL_DELETE(spool->parts, part);
    spool->bytes -= part->key.object.size;
    metric_set(part->writer.store->runtime->metrics, METRIC_SPOOL_BYTES, spool->bytes);
    pthread_cond_broadcast(&spool->released);
}

/* The Part's own thread still has the file open, so it is emptied and not removed. */
static bool drop_a_stalled_part(struct spool *spool)
{
    for (struct spooled_part *part = spool->parts; part; part = part->next)
        if (part->state == SPOOL_RECEIVING && now_ms(part) - part->progressed_ms >= STALL_MS &&
            ftruncate(part->file.descriptor, 0) == 0) {
            part->state = SPOOL_DROPPED;
            vacate(spool, part);
            return true;
        }
    return false;
}

static void wait_for_room(struct spool *spool, struct spooled_part *part, int64_t size)
{
    part->state = SPOOL_WAITING;
    while (must_wait(part, size))
        if (!drop_a_stalled_part(spool))
            condition_wait_until(&spool->released, &spool->lock,
                                 monotonic_ms() + LOOK_FOR_STALLS_MS);
    part->state = SPOOL_RECEIVING;
    part->progressed_ms = now_ms(part);
}

/* False if the Part has been dropped. */
static bool take_room(struct spooled_part *part, int64_t size)
{
    struct spool *spool = remote_of(part)->spool;
    pthread_mutex_lock(&spool->lock);
    bool is_dropped = part->state == SPOOL_DROPPED;
    if (!is_dropped) {
        if (must_wait(part, size))
            wait_for_room(spool, part, size);
        if (part->key.object.size % PROGRESS_BYTES + size >= PROGRESS_BYTES)
            part->progressed_ms = now_ms(part);
        part->key.object.size += size;
        spool->bytes += size;
        metric_set(part->writer.store->runtime->metrics, METRIC_SPOOL_BYTES, spool->bytes);
    }
    pthread_mutex_unlock(&spool->lock);
    return !is_dropped;
}

/* After this the Part cannot be dropped. False if it has been already. */
static bool stop_receiving(struct spooled_part *part)
{
    struct spool *spool = remote_of(part)->spool;
    pthread_mutex_lock(&spool->lock);
    bool is_dropped = part->state == SPOOL_DROPPED;
    if (!is_dropped)
        part->state = SPOOL_RECEIVED;
    pthread_mutex_unlock(&spool->lock);
    return !is_dropped;
}

static enum status report_drop(struct error *error)
{
    return fail(error, STATUS_UNAVAILABLE,
                "the upload stalled while others needed its room in the spool: send it again");
}

static enum status write_failure(struct error *error)
{
    return disk_failure(error, "spool a Part under", "DATA_DIR");
}

static enum status append(struct store_writer *writer, struct bytes piece, struct error *error)
{
    struct spooled_part *part = (struct spooled_part *)writer;
    int64_t limit_bytes = writer->store->runtime->settings->spool_max_size_bytes;
    if (part->key.object.size + (int64_t)piece.size > limit_bytes)
        return fail(error, STATUS_TOO_LARGE,
                    "one block is larger than SPOOL_MAX_SIZE_BYTES (%" PRId64 " bytes)",
                    limit_bytes);
    if (!take_room(part, (int64_t)piece.size))
        return report_drop(error);
    return write_buffer_append(part->write_buffer, piece) ? STATUS_OK : write_failure(error);
}

void spool_release(struct spooled_part *part, bool keep)
{
    const struct remote *remote = remote_of(part);
    bool has_room = stop_receiving(part);
    if (keep)
        tier_keep_file(remote->tier, &part->key, part->file);
    else
        tier_discard_file(remote->tier, part->file);
    pthread_mutex_lock(&remote->spool->lock);
    if (has_room)
        vacate(remote->spool, part);
    pthread_mutex_unlock(&remote->spool->lock);
    free(part->write_buffer);
    free(part);
}

enum status spool_flush(struct spooled_part *part, struct error *error)
{
    if (!stop_receiving(part))
        return report_drop(error);
    enum status status = write_buffer_flush(part->write_buffer) ? STATUS_OK : write_failure(error);
    free(part->write_buffer);
    part->write_buffer = NULL;
    return status;
}

static void abort_part(struct store_writer *writer)
{
    spool_release((struct spooled_part *)writer, false);
}

enum status spool_create(struct store *store, struct location_id location, int64_t name,
                         struct store_writer **writer, struct error *error)
{
    const struct remote *remote = (struct remote *)store;
    struct local_file file;
    enum status status = tier_create_file(remote->tier, true, &file, error);
    if (status != STATUS_OK)
        return status;
    struct spooled_part *part = allocate(sizeof *part);
    part->writer = (struct store_writer){store, append, NULL, abort_part};
    part->key = (struct object_key){location, {name, 0}};
    part->file = file;
    part->progressed_ms = now_ms(part);
    part->write_buffer = write_buffer_open(file.descriptor, 0);
    pthread_mutex_lock(&remote->spool->lock);
    DL_APPEND(remote->spool->parts, part);
    pthread_mutex_unlock(&remote->spool->lock);
    *writer = &part->writer;
    return STATUS_OK;
}
