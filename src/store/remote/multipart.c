#include "store/remote/multipart.h"

#include "base/memory.h"

#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    PIECES_AT_ONCE = 8
};

_Static_assert(PAYLOAD_MAX_BYTES / PIECE_BYTES < BUCKET_MAX_PIECES, "every payload fits an upload");

struct pieces {
    const struct remote *remote;
    struct origin origin;
    struct bucket_upload *upload;
    size_t added;

    pthread_mutex_t lock;
    pthread_cond_t piece_ended;
    size_t under_way;
    enum status status; /* the first failure */
    struct error error;
};

/* An extent for the bucket to copy, or with NULL a span to send. */
struct piece {
    const struct extent *extent;
    struct span span;
    bool is_staged; /* so its file is closed once it has been sent */
};

struct piece_task {
    struct task task;
    struct pieces *pieces;
    size_t index;
    struct piece piece;
};

static void release(struct piece piece)
{
    if (piece.is_staged)
        close(piece.span.descriptor);
}

static int64_t read_span(void *context, int64_t position, void *data, size_t capacity)
{
    const struct span *span = context;
    int64_t wanted = MIN((int64_t)capacity, span->length - position);
    if (wanted == 0)
        return 0;
    ssize_t size = pread(span->descriptor, data, (size_t)wanted, span->offset + position);
    return size > 0 ? size : -1;
}

static struct bucket_source source_of(struct span *span)
{
    return (struct bucket_source){span->length, read_span, span};
}

static enum status send_piece(struct piece_task *task, struct error *error)
{
    const struct pieces *pieces = task->pieces;
    const struct bucket_type *type = pieces->remote->bucket->type;
    const struct extent *extent = task->piece.extent;
    if (extent) {
        struct object_key part = {pieces->origin.payload->location, extent->object};
        struct remote_name name = remote_object_name(pieces->remote, &part);
        struct bucket_range range = {name.text, part.object.size, extent->offset, extent->length};
        return type->copy_piece(pieces->upload, task->index, range, error);
    }
    return type->put_piece(pieces->upload, task->index, source_of(&task->piece.span), error);
}

static void run_piece(struct task *base)
{
    struct piece_task *task = (struct piece_task *)base;
    struct pieces *pieces = task->pieces;
    struct error error;
    enum status status = send_piece(task, &error);
    release(task->piece);
    free(task);

    pthread_mutex_lock(&pieces->lock);
    if (status != STATUS_OK && pieces->status == STATUS_OK) {
        pieces->status = status;
        pieces->error = error;
    }
    pieces->under_way--;
    pthread_cond_signal(&pieces->piece_ended);
    pthread_mutex_unlock(&pieces->lock);
}

static struct pieces pieces_from(const struct remote *remote, struct origin origin)
{
    return (struct pieces){remote, origin, .lock = PTHREAD_MUTEX_INITIALIZER,
                           .piece_ended = PTHREAD_COND_INITIALIZER};
}

static enum status begin(struct pieces *pieces, const struct object_key *key, size_t count,
                         struct error *error)
{
    struct bucket *bucket = pieces->remote->bucket;
    struct remote_name name = remote_object_name(pieces->remote, key);
    return bucket->type->begin_upload(bucket, name.text, key->object.size, count, &pieces->upload,
                                      error);
}

/* Fails if any piece has. */
static enum status wait_for_at_most(struct pieces *pieces, size_t under_way, struct error *error)
{
    pthread_mutex_lock(&pieces->lock);
    while (pieces->under_way > under_way)
        pthread_cond_wait(&pieces->piece_ended, &pieces->lock);
    enum status status = pieces->status;
    if (status != STATUS_OK)
        *error = pieces->error;
    pthread_mutex_unlock(&pieces->lock);
    return status;
}

static enum status fill_or_close(const struct pieces *pieces, struct payload_range range,
                                 struct local_file *file, struct error *error)
{
    enum status status = disk_copy((struct store *)&pieces->remote->store, range, file->descriptor,
                                   pieces->origin.cancellation, error);
    if (status != STATUS_OK)
        local_file_close(file);
    return status;
}

/* If the disk has no room for it, a piece goes through memory, once no other is under way. */
static enum status stage(struct pieces *pieces, struct payload_range range, struct local_file *file,
                         struct error *error)
{
    const struct remote *remote = pieces->remote;
    enum status status = STATUS_NO_SPACE;
    if (range.length <= tier_spare_bytes(remote->tier))
        status = tier_create_file(remote->tier, false, file, error);
    if (status == STATUS_OK)
        status = fill_or_close(pieces, range, file, error);
    if (status != STATUS_NO_SPACE)
        return status;
    status = wait_for_at_most(pieces, 0, error);
    if (status == STATUS_OK)
        status = local_file_create_in_memory(file, error);
    return status == STATUS_OK ? fill_or_close(pieces, range, file, error) : status;
}

static enum status cut(struct pieces *pieces, int64_t offset, int64_t length, struct piece *piece,
                       struct error *error)
{
    struct origin origin = pieces->origin;
    *piece = (struct piece){.span = {origin.descriptor, offset, length}};
    if (!origin.payload)
        return STATUS_OK;
    struct local_file file = {0};
    enum status status =
        stage(pieces, (struct payload_range){origin.payload, offset, length}, &file, error);
    *piece = (struct piece){.span = {file.descriptor, 0, length}, .is_staged = true};
    return status;
}

/* Takes the next piece over, and starts it once few enough are under way. */
static enum status add(struct pieces *pieces, struct piece piece, struct error *error)
{
    enum status status = wait_for_at_most(pieces, PIECES_AT_ONCE - 1, error);
    if (status == STATUS_OK)
        status = cancellation_check(pieces->origin.cancellation, error);
    if (status != STATUS_OK) {
        release(piece);
        return status;
    }
    pthread_mutex_lock(&pieces->lock);
    pieces->under_way++;
    pthread_mutex_unlock(&pieces->lock);
    struct piece_task *task = allocate(sizeof *task);
    *task = (struct piece_task){{.run = run_piece}, pieces, pieces->added++, piece};
    thread_pool_submit(pieces->remote->piece_threads, &task->task);
    return STATUS_OK;
}

/* Waits for the pieces, and publishes the object if all went well. Returns the first failure. */
static enum status end(struct pieces *pieces, enum status status, struct error *error)
{
    struct error later;
    enum status outcome = wait_for_at_most(pieces, 0, status == STATUS_OK ? error : &later);
    pthread_cond_destroy(&pieces->piece_ended);
    pthread_mutex_destroy(&pieces->lock);
    if (status == STATUS_OK)
        status = outcome;

    const struct bucket_type *type = pieces->remote->bucket->type;
    if (status == STATUS_OK)
        return type->finish_upload(pieces->upload, pieces->origin.cancellation, error);
    type->abort_upload(pieces->upload);
    return status;
}

static enum status send_whole(struct pieces *pieces, const struct object_key *key,
                              struct error *error)
{
    struct piece piece;
    enum status status = cut(pieces, 0, key->object.size, &piece, error);
    if (status != STATUS_OK)
        return status;
    struct bucket *bucket = pieces->remote->bucket;
    struct remote_name name = remote_object_name(pieces->remote, key);
    status = cancellation_check(pieces->origin.cancellation, error);
    if (status == STATUS_OK)
        status = bucket->type->put(bucket, name.text, source_of(&piece.span), error);
    release(piece);
    return status;
}

enum status multipart_send(const struct remote *remote, const struct object_key *key,
                           struct origin origin, struct error *error)
{
    int64_t size = key->object.size;
    struct pieces pieces = pieces_from(remote, origin);
    if (size <= PIECE_BYTES)
        return send_whole(&pieces, key, error);
    enum status status = begin(&pieces, key, (size_t)howmany(size, PIECE_BYTES), error);
    if (status != STATUS_OK)
        return status;
    for (int64_t offset = 0; offset < size && status == STATUS_OK; offset += PIECE_BYTES) {
        struct piece piece;
        status = cut(&pieces, offset, MIN(PIECE_BYTES, size - offset), &piece, error);
        if (status == STATUS_OK)
            status = add(&pieces, piece, error);
    }
    return end(&pieces, status, error);
}

enum status multipart_copy(const struct remote *remote, const struct object_key *key,
                           struct origin origin, struct error *error)
{
    const struct payload *payload = origin.payload;
    struct pieces pieces = pieces_from(remote, origin);
    enum status status = begin(&pieces, key, payload->extent_count, error);
    if (status != STATUS_OK)
        return status;
    for (size_t index = 0; index < payload->extent_count && status == STATUS_OK; index++)
        status = add(&pieces, (struct piece){.extent = &payload->extents[index]}, error);
    return end(&pieces, status, error);
}
