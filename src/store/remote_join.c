/* A Merge on a bucket: inside it where it can, else by cutting the payload into equal pieces.
 * Bytes that were on this host before the Merge, or passed through it, stay in the local tier. */
#include "store/remote.h"

#include "store/cursor.h"
#include "store/pieces.h"

struct join {
    const struct remote *remote;
    const struct payload *payload;
    struct object_key merged;
    struct copier copier;
    struct copy *local; /* the merged object's place in the tier, or NULL */
};

static enum status may_continue(const struct join *join, struct error *error)
{
    return ask_permission(join->copier.may_go_on, join->copier.context, error);
}

static enum status end_join(const struct join *join, struct pieces *pieces, enum status status,
                            struct error *error)
{
    return pieces_end(pieces, status, join->copier.may_go_on, join->copier.context, error);
}

static bool is_all_local(const struct join *join)
{
    for (size_t i = 0; i < join->payload->extent_count; i++) {
        struct object_key part = {join->payload->location, join->payload->extents[i].object};
        if (!tier_holds(join->remote->tier, &part))
            return false;
    }
    return true;
}

static void give_up_local(struct join *join)
{
    if (join->local)
        tier_unpin(join->remote->tier, join->local);
    join->local = NULL;
}

/* The Merge does not depend on it, and downloads nothing for it. */
static void join_locally_too(struct join *join)
{
    if (is_all_local(join))
        join->local = tier_reserve(join->remote->tier, &join->merged);
    if (!join->local)
        return;
    struct error ignored;
    struct span whole = {join->local->file.descriptor, 0, join->payload->size};
    /* Making room may have cost some of the Parts. */
    if (!is_all_local(join) || copier_fill(&join->copier, whole, &ignored) != STATUS_OK)
        give_up_local(join);
}

static enum status join_in_bucket(struct join *join, struct error *error)
{
    const struct payload *payload = join->payload;
    struct pieces *pieces = NULL;
    enum status status =
        pieces_begin(join->remote, &join->merged, payload->extent_count, &pieces, error);
    if (status != STATUS_OK)
        return status;
    for (size_t i = 0; i < payload->extent_count && status == STATUS_OK; i++) {
        status = may_continue(join, error);
        if (status == STATUS_OK)
            status = pieces_add(pieces, (struct piece){.extent = &payload->extents[i]}, error);
    }
    if (status == STATUS_OK)
        join_locally_too(join);
    return end_join(join, pieces, status, error);
}

/* Puts the next piece in its place in the tier, or else in a file of its own. */
static enum status cut_piece(struct join *join, int64_t offset, struct piece *piece,
                             struct error *error)
{
    int64_t length = lesser(PIECE_BYTES, join->payload->size - offset);
    if (join->local) {
        *piece = (struct piece){.span = {join->local->file.descriptor, offset, length}};
        return copier_fill(&join->copier, piece->span, error);
    }
    struct local_file file;
    enum status status = tier_create_file(join->remote->tier, false, &file, error);
    if (status != STATUS_OK)
        return status;
    *piece = (struct piece){.span = {file.descriptor, 0, length}, .closes_file = true};
    status = copier_fill(&join->copier, piece->span, error);
    if (status != STATUS_OK)
        piece_release(*piece);
    return status;
}

static enum status join_in_one_piece(struct join *join, struct error *error)
{
    struct piece piece;
    enum status status = cut_piece(join, 0, &piece, error);
    if (status != STATUS_OK)
        return status;
    status = may_continue(join, error);
    if (status == STATUS_OK)
        status = send_file(join->remote, &join->merged, piece.span.descriptor, error);
    piece_release(piece);
    return status;
}

static enum status join_by_streaming(struct join *join, struct error *error)
{
    int64_t size = join->payload->size;
    join->local = tier_reserve(join->remote->tier, &join->merged);
    if (size <= PIECE_BYTES)
        return join_in_one_piece(join, error);
    struct pieces *pieces = NULL;
    enum status status =
        pieces_begin(join->remote, &join->merged, piece_count_for(size), &pieces, error);
    if (status != STATUS_OK)
        return status;
    for (int64_t offset = 0; offset < size && status == STATUS_OK; offset += PIECE_BYTES) {
        struct piece piece;
        status = cut_piece(join, offset, &piece, error);
        if (status == STATUS_OK)
            status = pieces_add(pieces, piece, error);
    }
    return end_join(join, pieces, status, error);
}

enum status remote_join(struct store *store, const struct payload *payload,
                        store_permission *may_go_on, void *context, struct error *error)
{
    struct join join = {
        .remote = (struct remote *)store,
        .payload = payload,
        .merged = {payload->location, {MERGED_OBJECT, payload->size}},
        .copier = {.may_go_on = may_go_on, .context = context},
    };
    enum status status = remote_read(store, payload, 0, payload->size, &join.copier.reader, error);
    if (status != STATUS_OK)
        return status;
    struct bucket *bucket = join.remote->bucket;
    size_t count = payload->extent_count;
    bool can_copy = count > 0 && count <= BUCKET_MAX_PIECES &&
                    bucket->type->can_copy(bucket, payload->extents, count);
    status = can_copy ? join_in_bucket(&join, error) : join_by_streaming(&join, error);
    if (status == STATUS_OK && join.local)
        tier_complete(join.remote->tier, join.local);
    give_up_local(&join);
    store_close_reader(join.copier.reader);
    return status;
}
