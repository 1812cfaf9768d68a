/* Reads a payload through the local tier. The bytes ahead of the reader are cut into stretches,
 * each within one local copy. Up to 16 stretches make a window, whose copies are pinned and whose
 * chunks are fetched side by side, so the reader seldom waits for a round trip. If the disk refuses
 * a copy's bytes, the window is emptied and built again from new copies. */
#include "store/remote/remote.h"

#include "base/memory.h"
#include "store/cursor.h"
#include "store/remote/fetcher.h"

#include <sys/param.h>

enum {
    WINDOW_STRETCHES = 16
};

/* Bytes in a pinned copy. Unless that is complete, they lie within one chunk. */
struct stretch {
    struct copy *copy;
    int64_t position;
    int64_t length;
};

struct remote_reader {
    struct store_reader reader;
    const struct remote *remote;
    struct location_id location;
    bool skips_tier; /* its copies are its own, and last only while they are in the window */
    struct cursor unread;
    struct cursor beyond; /* what follows the window */
    /* Stretches are numbered from the reader's start, and kept in a ring. */
    struct stretch window[WINDOW_STRETCHES];
    size_t current;
    size_t prefetched;
    size_t end;
};

static struct stretch *stretch_at(struct remote_reader *reader, size_t number)
{
    return &reader->window[number % WINDOW_STRETCHES];
}

static enum status widen_window(struct remote_reader *reader, struct error *error)
{
    struct extent extent = cursor_peek(&reader->beyond);
    struct object_key key = {reader->location, extent.object};
    struct copy *copy = NULL;
    enum status status = (reader->skips_tier ? tier_pin_private : tier_pin)(
        reader->remote->tier, &key, extent.offset, &copy, error);
    if (status != STATUS_OK)
        return status;
    int64_t position = extent.offset - copy->start;
    int64_t reach =
        copy->is_complete ? copy->length - position : CHUNK_BYTES - position % CHUNK_BYTES;
    int64_t length = MIN(extent.length, reach);
    *stretch_at(reader, reader->end++) = (struct stretch){copy, position, length};
    cursor_advance(&reader->beyond, length);
    return STATUS_OK;
}

static bool can_widen(const struct remote_reader *reader)
{
    return reader->beyond.remaining > 0 && reader->end - reader->current < WINDOW_STRETCHES &&
           tier_has_scratch_room(reader->remote->tier);
}

/* A failure is ignored here, and met again when those bytes are needed. */
static void read_ahead(struct remote_reader *reader)
{
    struct error ignored;
    if (reader->prefetched < reader->current)
        reader->prefetched = reader->current;
    while (reader->prefetched < reader->end ||
           (can_widen(reader) && widen_window(reader, &ignored) == STATUS_OK)) {
        const struct stretch *stretch = stretch_at(reader, reader->prefetched);
        if (!fetcher_prefetch(reader->remote->fetcher, stretch->copy, stretch->position))
            return;
        reader->prefetched++;
    }
}

static void leave_stretch(struct remote_reader *reader)
{
    tier_unpin(reader->remote->tier, stretch_at(reader, reader->current++)->copy);
}

static void empty_window(struct remote_reader *reader)
{
    while (reader->current < reader->end)
        leave_stretch(reader);
    reader->beyond = reader->unread;
}

static enum status take_span(struct remote_reader *reader, struct span *span, struct error *error)
{
    enum status status = reader->current < reader->end ? STATUS_OK : widen_window(reader, error);
    if (status != STATUS_OK)
        return status;
    read_ahead(reader);

    struct stretch *stretch = stretch_at(reader, reader->current);
    int64_t ready = 0;
    status =
        fetcher_await(reader->remote->fetcher, stretch->copy, stretch->position, &ready, error);
    if (status != STATUS_OK)
        return status;
    *span = (struct span){stretch->copy->file.descriptor, stretch->position,
                          MIN(stretch->length, ready)};
    stretch->position += span->length;
    stretch->length -= span->length;
    cursor_advance(&reader->unread, span->length);
    return STATUS_OK;
}

static bool is_at_spoiled_copy(struct remote_reader *reader)
{
    return reader->current < reader->end && stretch_at(reader, reader->current)->copy->is_spoiled;
}

static enum status next_span(struct store_reader *base, struct span *span, struct error *error)
{
    struct remote_reader *reader = (struct remote_reader *)base;
    if (reader->current < reader->end && stretch_at(reader, reader->current)->length == 0)
        leave_stretch(reader);
    enum status status = take_span(reader, span, error);
    while (status != STATUS_OK && is_at_spoiled_copy(reader)) {
        empty_window(reader);
        status = take_span(reader, span, error);
    }
    return status;
}

static void close_reader(struct store_reader *reader)
{
    empty_window((struct remote_reader *)reader);
    free(reader);
}

enum status remote_read(struct store *store, const struct payload *payload, int64_t offset,
                        int64_t length, struct store_reader **opened, struct error *error)
{
    (void)error;
    struct remote_reader *reader = allocate(sizeof *reader);
    reader->reader = (struct store_reader){store, next_span, close_reader};
    reader->remote = (struct remote *)store;
    reader->location = payload->location;
    reader->unread = reader->beyond = cursor_over(payload, offset, length);
    *opened = &reader->reader;
    return STATUS_OK;
}

enum status remote_read_original(struct store *store, const struct payload *payload, int64_t offset,
                                 int64_t length, struct store_reader **opened, struct error *error)
{
    enum status status = remote_read(store, payload, offset, length, opened, error);
    ((struct remote_reader *)*opened)->skips_tier = true;
    return status;
}

void remote_drop_copies(struct store *store, const struct payload *payload)
{
    for (size_t index = 0; index < payload->extent_count; index++)
        tier_forget(((struct remote *)store)->tier, payload->location,
                    payload->extents[index].object.name);
}
