/* The body of a request is always a local file. Bytes that come from a payload are first staged in
 * a temporary one: a request that read from the bucket as it went could be cut off for idling. */
#include "store/remote/multipart.h"

#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    PIECES_AT_ONCE = 8
};

_Static_assert(PAYLOAD_MAX_BYTES / PIECE_BYTES < BUCKET_MAX_PIECES, "every payload fits an upload");

struct transfer {
    struct remote *remote;
    struct object_write write;
    struct bucket_upload *upload; /* NULL if the object takes one request */
    pthread_mutex_t memory_lock;  /* held while a piece is staged in memory */
};

static int64_t read_span(void *context, int64_t position, void *data, size_t capacity)
{
    const struct span *span = context;
    int64_t wanted = MIN((int64_t)capacity, span->length - position);
    if (wanted == 0)
        return 0;
    ssize_t size = pread(span->descriptor, data, (size_t)wanted, span->offset + position);
    return size > 0 ? size : -1;
}

static enum status send_span(const struct transfer *transfer, size_t index, struct span span,
                             struct error *error)
{
    struct bucket *bucket = transfer->remote->bucket;
    struct bucket_source source = {span.length, read_span, &span};
    enum status status = cancellation_check(transfer->write.cancellation, error);
    if (status != STATUS_OK)
        return status;
    if (transfer->upload)
        return bucket->type->put_piece(transfer->upload, index, source, error);
    struct remote_name name = remote_object_name(transfer->remote, &transfer->write.key);
    return bucket->type->put(bucket, name.text, source, error);
}

static struct payload_range range_of(const struct transfer *transfer, size_t index)
{
    int64_t offset = (int64_t)index * PIECE_BYTES;
    int64_t length = MIN(PIECE_BYTES, transfer->write.key.object.size - offset);
    return (struct payload_range){transfer->write.payload, offset, length};
}

static enum status stage_and_send(const struct transfer *transfer, size_t index, bool in_memory,
                                  struct error *error)
{
    struct remote *remote = transfer->remote;
    struct payload_range range = range_of(transfer, index);
    struct local_file file;
    enum status status = in_memory ? local_file_create_in_memory(&file, error)
                                   : tier_create_file(remote->tier, false, &file, error);
    if (status != STATUS_OK)
        return status;
    status = disk_copy(&remote->store, range, file.descriptor, transfer->write.cancellation, error);
    if (status == STATUS_OK)
        status = send_span(transfer, index, (struct span){file.descriptor, 0, range.length}, error);
    local_file_close(&file);
    return status;
}

static enum status send_piece(void *context, size_t index, struct error *error)
{
    struct transfer *transfer = context;
    struct payload_range range = range_of(transfer, index);
    if (!range.payload) {
        struct span span = {transfer->write.descriptor, range.offset, range.length};
        return send_span(transfer, index, span, error);
    }
    enum status status = STATUS_NO_SPACE;
    if (range.length <= tier_spare_bytes(transfer->remote->tier))
        status = stage_and_send(transfer, index, false, error);
    if (status != STATUS_NO_SPACE)
        return status;
    pthread_mutex_lock(&transfer->memory_lock);
    status = stage_and_send(transfer, index, true, error);
    pthread_mutex_unlock(&transfer->memory_lock);
    return status;
}

static enum status copy_piece(void *context, size_t index, struct error *error)
{
    const struct transfer *transfer = context;
    const struct extent *extent = &transfer->write.payload->extents[index];
    struct object_key part = {transfer->write.key.location, extent->object};
    struct remote_name name = remote_object_name(transfer->remote, &part);
    struct bucket_range range = {name.text, part.object.size, extent->offset, extent->length};
    enum status status = cancellation_check(transfer->write.cancellation, error);
    if (status != STATUS_OK)
        return status;
    return transfer->remote->bucket->type->copy_piece(transfer->upload, index, range, error);
}

static enum status upload_pieces(struct parallel_loop pieces, struct error *error)
{
    struct transfer *transfer = pieces.context;
    struct bucket *bucket = transfer->remote->bucket;
    const struct object_key *key = &transfer->write.key;
    enum status status =
        bucket->type->begin_upload(bucket, remote_object_name(transfer->remote, key).text,
                                   key->object.size, pieces.count, &transfer->upload, error);
    if (status != STATUS_OK)
        return status;
    status = thread_pool_run(transfer->remote->piece_threads, pieces, error);
    if (status == STATUS_OK)
        return bucket->type->finish_upload(transfer->upload, transfer->write.cancellation, error);
    bucket->type->abort_upload(transfer->upload);
    return status;
}

enum status multipart_send(struct remote *remote, struct object_write write, struct error *error)
{
    struct transfer transfer = {remote, write, .memory_lock = PTHREAD_MUTEX_INITIALIZER};
    size_t count = (size_t)howmany(write.key.object.size, PIECE_BYTES);
    if (count <= 1)
        return send_piece(&transfer, 0, error);
    return upload_pieces((struct parallel_loop){send_piece, &transfer, count, PIECES_AT_ONCE},
                         error);
}

enum status multipart_copy(struct remote *remote, struct object_write write, struct error *error)
{
    struct transfer transfer = {.remote = remote, .write = write};
    size_t count = write.payload->extent_count;
    return upload_pieces((struct parallel_loop){copy_piece, &transfer, count, PIECES_AT_ONCE},
                         error);
}
