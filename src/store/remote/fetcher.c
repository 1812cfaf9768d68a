/* A fetch is one GET for what a chunk still lacks, run on a pool's thread. It writes to the copy's
 * file, and now and then announces how far it has come, which wakes the readers that wait for it.
 * The fetch and each waiting reader hold a reference, so a reader can still learn why it failed. */
#include "store/remote/fetcher.h"

#include "base/memory.h"
#include "store/write_buffer.h"

#include <pthread.h>
#include <sys/param.h>

/* Readers are woken for this many new bytes, or for fewer after this long. */
#define ANNOUNCE_BYTES (512 * KIB)
#define ANNOUNCE_MS 20

struct fetcher {
    const struct remote *remote;
    struct thread_pool *pool;
    atomic_bool is_closing;
    pthread_mutex_t lock;
};

struct fetch {
    struct task task;
    struct fetcher *fetcher;
    struct copy *copy;
    struct chunk *chunk;
    int64_t start; /* of the chunk, in the copy */
    struct write_buffer *write_buffer;
    int64_t written_bytes;
    int64_t announced_bytes;
    int64_t announced_ms;
    struct error error;
    enum status status;

    /* Under the fetcher's lock. Once it has ended, `status` and `error` may be read. */
    pthread_cond_t progressed;
    size_t references;
    bool has_ended;
};

static void release(struct fetch *fetch)
{
    if (--fetch->references > 0)
        return;
    pthread_cond_destroy(&fetch->progressed);
    free(fetch);
}

static void announce(struct fetch *fetch, bool has_ended)
{
    struct fetcher *fetcher = fetch->fetcher;
    struct copy *copy = fetch->copy;
    int64_t new_bytes = fetch->written_bytes - fetch->announced_bytes;
    fetch->announced_bytes = fetch->written_bytes;
    fetch->announced_ms = monotonic_ms();

    pthread_mutex_lock(&fetcher->lock);
    fetch->chunk->arrived_bytes += new_bytes;
    copy->missing_bytes -= new_bytes;
    if (new_bytes > 0 && copy->missing_bytes == 0)
        tier_complete(fetcher->remote->tier, copy);
    pthread_cond_broadcast(&fetch->progressed);
    if (has_ended) {
        fetch->has_ended = true;
        fetch->chunk->fetch = NULL;
        release(fetch);
    }
    pthread_mutex_unlock(&fetcher->lock);
}

static int64_t chunk_length(const struct copy *copy, int64_t start)
{
    return MIN(copy->length - start, CHUNK_BYTES);
}

static bool note_write(struct fetch *fetch, bool succeeded)
{
    if (!succeeded) {
        fetch->status = disk_failure(&fetch->error, "write to", "the local tier");
        tier_spoil(fetch->fetcher->remote->tier, fetch->copy, &fetch->error);
    }
    fetch->written_bytes = write_buffer_position(fetch->write_buffer) - fetch->start;
    return succeeded;
}

static bool take_bytes(void *context, struct bytes piece)
{
    struct fetch *fetch = context;
    bool is_due = monotonic_ms() - fetch->announced_ms >= ANNOUNCE_MS;
    if (fetch->fetcher->is_closing ||
        !note_write(fetch, write_buffer_append(fetch->write_buffer, piece) &&
                               (!is_due || write_buffer_flush(fetch->write_buffer))))
        return false;
    if (is_due || fetch->written_bytes - fetch->announced_bytes >= ANNOUNCE_BYTES)
        announce(fetch, false);
    return true;
}

static void run_fetch(struct task *task)
{
    struct fetch *fetch = (struct fetch *)task;
    const struct remote *remote = fetch->fetcher->remote;
    struct copy *copy = fetch->copy;
    struct remote_name name = remote_object_name(remote, &copy->of);
    struct bucket_range range = {
        .name = name.text,
        .object_size = copy->of.object.size,
        .offset = copy->start + fetch->start + fetch->written_bytes,
        .length = chunk_length(copy, fetch->start) - fetch->written_bytes,
    };
    struct error error;
    struct bucket *bucket = remote->bucket;
    fetch->write_buffer =
        write_buffer_open(copy->file.descriptor, fetch->start + fetch->written_bytes);
    enum status status =
        bucket->type->get(bucket, range, (struct bucket_sink){take_bytes, fetch}, &error);
    note_write(fetch, write_buffer_flush(fetch->write_buffer));
    free(fetch->write_buffer);
    if (status != STATUS_OK && fetch->status == STATUS_OK) {
        fetch->status = status;
        fetch->error = error;
    }
    if (status == STATUS_ABSENT)
        tier_forget(remote->tier, copy->of.location, copy->of.object.name);
    announce(fetch, true);
    tier_unpin(remote->tier, copy);
}

static void start_fetch(struct fetcher *fetcher, struct copy *copy, int64_t position)
{
    struct chunk *chunk = &copy->chunks[position / CHUNK_BYTES];
    struct fetch *fetch = allocate(sizeof *fetch);
    fetch->task.run = run_fetch;
    fetch->fetcher = fetcher;
    fetch->copy = copy;
    fetch->chunk = chunk;
    fetch->start = position - position % CHUNK_BYTES;
    fetch->written_bytes = fetch->announced_bytes = chunk->arrived_bytes;
    fetch->references = 1;
    pthread_cond_init(&fetch->progressed, NULL);
    chunk->fetch = fetch;
    tier_pin_again(fetcher->remote->tier, copy);
    thread_pool_submit(fetcher->pool, &fetch->task);
}

bool fetcher_prefetch(struct fetcher *fetcher, struct copy *copy, int64_t position)
{
    if (copy->is_complete)
        return true;
    const struct chunk *chunk = &copy->chunks[position / CHUNK_BYTES];
    int64_t length = chunk_length(copy, position - position % CHUNK_BYTES);
    pthread_mutex_lock(&fetcher->lock);
    bool is_missing = !chunk->fetch && chunk->arrived_bytes < length;
    bool can_start = is_missing && thread_pool_has_room(fetcher->pool);
    if (can_start)
        start_fetch(fetcher, copy, position);
    pthread_mutex_unlock(&fetcher->lock);
    return can_start || !is_missing;
}

enum status fetcher_await(struct fetcher *fetcher, struct copy *copy, int64_t position,
                          int64_t *ready_bytes, struct error *error)
{
    *ready_bytes = copy->length - position;
    if (copy->is_complete)
        return STATUS_OK;
    const struct chunk *chunk = &copy->chunks[position / CHUNK_BYTES];
    int64_t wanted = position % CHUNK_BYTES;
    enum status status = STATUS_OK;
    pthread_mutex_lock(&fetcher->lock);
    if (chunk->arrived_bytes <= wanted) {
        if (!chunk->fetch)
            start_fetch(fetcher, copy, position);
        struct fetch *fetch = chunk->fetch;
        fetch->references++;
        while (chunk->arrived_bytes <= wanted && !fetch->has_ended)
            pthread_cond_wait(&fetch->progressed, &fetcher->lock);
        if (chunk->arrived_bytes <= wanted) {
            REQUIRE(fetch->status != STATUS_OK);
            status = fetch->status;
            *error = fetch->error;
        }
        release(fetch);
    }
    *ready_bytes = chunk->arrived_bytes - wanted;
    pthread_mutex_unlock(&fetcher->lock);
    return status;
}

struct fetcher *fetcher_open(const struct remote *remote)
{
    struct fetcher *fetcher = allocate(sizeof *fetcher);
    fetcher->remote = remote;
    fetcher->pool = thread_pool_open("bucket-fetch", REMOTE_POOL_THREADS);
    pthread_mutex_init(&fetcher->lock, NULL);
    return fetcher;
}

void fetcher_close(struct fetcher *fetcher)
{
    fetcher->is_closing = true;
    thread_pool_close(fetcher->pool);
    pthread_mutex_destroy(&fetcher->lock);
    free(fetcher);
}
