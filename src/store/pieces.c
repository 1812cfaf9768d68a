#include "store/pieces.h"

#include "base/memory.h"
#include "store/cursor.h"

#include <pthread.h>
#include <unistd.h>

enum {
    PIECES_AT_ONCE = 8
};

_Static_assert(PAYLOAD_MAX_BYTES / PIECE_BYTES < BUCKET_MAX_PIECES, "every payload fits an upload");

struct pieces {
    const struct remote *remote;
    struct location_id location;
    struct bucket_upload *upload;
    size_t added;

    pthread_mutex_t lock;
    pthread_cond_t piece_ended;
    size_t under_way;
    enum status status; /* the first failure */
    struct error error;
};

struct piece_task {
    struct task task;
    struct pieces *pieces;
    size_t index;
    struct piece piece;
};

static int64_t read_span(void *context, int64_t position, void *data, size_t capacity)
{
    const struct span *span = context;
    int64_t wanted = lesser((int64_t)capacity, span->length - position);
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
    if (!extent)
        return type->put_piece(pieces->upload, task->index, source_of(&task->piece.span), error);
    struct remote_name name =
        remote_object_name(pieces->remote, &(struct object_key){pieces->location, extent->object});
    struct bucket_range range = {name.text, extent->object.size, extent->offset, extent->length};
    return type->copy_piece(pieces->upload, task->index, range, error);
}

void piece_release(struct piece piece)
{
    if (piece.closes_file)
        close(piece.span.descriptor);
}

static void run_piece(struct task *base)
{
    struct piece_task *task = (struct piece_task *)base;
    struct pieces *pieces = task->pieces;
    struct error error;
    enum status status = send_piece(task, &error);
    piece_release(task->piece);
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

enum status pieces_begin(const struct remote *remote, const struct object_key *key, size_t count,
                         struct pieces **begun, struct error *error)
{
    struct bucket *bucket = remote->bucket;
    struct bucket_upload *upload = NULL;
    enum status status = bucket->type->begin_upload(bucket, remote_object_name(remote, key).text,
                                                    key->object.size, count, &upload, error);
    if (status != STATUS_OK)
        return status;
    struct pieces *pieces = allocate(sizeof *pieces);
    pieces->remote = remote;
    pieces->location = key->location;
    pieces->upload = upload;
    pthread_mutex_init(&pieces->lock, NULL);
    pthread_cond_init(&pieces->piece_ended, NULL);
    *begun = pieces;
    return STATUS_OK;
}

/* With the lock held. */
static enum status wait_for_at_most(struct pieces *pieces, size_t under_way, struct error *error)
{
    while (pieces->under_way > under_way)
        pthread_cond_wait(&pieces->piece_ended, &pieces->lock);
    if (pieces->status != STATUS_OK)
        *error = pieces->error;
    return pieces->status;
}

enum status pieces_add(struct pieces *pieces, struct piece piece, struct error *error)
{
    pthread_mutex_lock(&pieces->lock);
    enum status status = wait_for_at_most(pieces, PIECES_AT_ONCE - 1, error);
    if (status == STATUS_OK)
        pieces->under_way++;
    pthread_mutex_unlock(&pieces->lock);
    if (status != STATUS_OK) {
        piece_release(piece);
        return status;
    }
    struct piece_task *task = allocate(sizeof *task);
    *task = (struct piece_task){{.run = run_piece}, pieces, pieces->added++, piece};
    crew_submit(pieces->remote->piece_crew, &task->task);
    return STATUS_OK;
}

enum status pieces_end(struct pieces *pieces, enum status status, store_permission *may_go_on,
                       void *context, struct error *error)
{
    struct error later;
    pthread_mutex_lock(&pieces->lock);
    enum status outcome = wait_for_at_most(pieces, 0, status == STATUS_OK ? error : &later);
    pthread_mutex_unlock(&pieces->lock);
    if (status == STATUS_OK)
        status = outcome;

    const struct bucket_type *type = pieces->remote->bucket->type;
    if (status == STATUS_OK)
        status = type->finish_upload(pieces->upload, may_go_on, context, error);
    else
        type->abort_upload(pieces->upload);
    pthread_cond_destroy(&pieces->piece_ended);
    pthread_mutex_destroy(&pieces->lock);
    free(pieces);
    return status;
}

enum status send_file(const struct remote *remote, const struct object_key *key, int descriptor,
                      struct error *error)
{
    int64_t size = key->object.size;
    if (size <= PIECE_BYTES)
        return remote->bucket->type->put(remote->bucket, remote_object_name(remote, key).text,
                                         source_of(&(struct span){descriptor, 0, size}), error);
    struct pieces *pieces = NULL;
    enum status status = pieces_begin(remote, key, piece_count_for(size), &pieces, error);
    if (status != STATUS_OK)
        return status;
    for (int64_t offset = 0; offset < size && status == STATUS_OK; offset += PIECE_BYTES) {
        struct span span = {descriptor, offset, lesser(PIECE_BYTES, size - offset)};
        status = pieces_add(pieces, (struct piece){.span = span}, error);
    }
    return pieces_end(pieces, status, NULL, NULL, error);
}
