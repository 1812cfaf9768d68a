#include "store/remote/spool.h"

#include "base/memory.h"
#include "store/write_buffer.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    EXEMPT_PARTS = 4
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
    pthread_cond_init(&spool->released, NULL);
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

static void take_room(struct spooled_part *part, int64_t size, int64_t limit_bytes)
{
    const struct remote *remote = remote_of(part);
    struct spool *spool = remote->spool;
    pthread_mutex_lock(&spool->lock);
    while (spool->bytes + size > MIN(limit_bytes, tier_spare_bytes(remote->tier)) &&
           !is_exempt(spool, part))
        pthread_cond_wait(&spool->released, &spool->lock);
    spool->bytes += size;
    metric_set(remote->store.runtime->metrics, METRIC_SPOOL_BYTES, spool->bytes);
    pthread_mutex_unlock(&spool->lock);
    part->key.object.size += size;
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
    take_room(part, (int64_t)piece.size, limit_bytes);
    return write_buffer_append(part->write_buffer, piece) ? STATUS_OK : write_failure(error);
}

void spool_release(struct spooled_part *part, bool keep)
{
    const struct remote *remote = remote_of(part);
    if (keep)
        tier_keep_file(remote->tier, &part->key, part->file);
    else
        tier_discard_file(remote->tier, part->file);
    struct spool *spool = remote->spool;
    pthread_mutex_lock(&spool->lock);
    DL_DELETE(spool->parts, part);
    spool->bytes -= part->key.object.size;
    metric_set(remote->store.runtime->metrics, METRIC_SPOOL_BYTES, spool->bytes);
    pthread_cond_broadcast(&spool->released);
    pthread_mutex_unlock(&spool->lock);
    free(part->write_buffer);
    free(part);
}

enum status spool_flush(struct spooled_part *part, struct error *error)
{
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
    part->write_buffer = write_buffer_open(file.descriptor, 0);
    pthread_mutex_lock(&remote->spool->lock);
    DL_APPEND(remote->spool->parts, part);
    pthread_mutex_unlock(&remote->spool->lock);
    *writer = &part->writer;
    return STATUS_OK;
}
