/* The reader goes through its range a chunk at a time. It loads the checksums in batches, and opens
 * a store reader for each batch, from the start of its first chunk to the end of its last: a range
 * that begins or ends within a chunk needs the rest of that chunk too. */
#include "store/checked_reader.h"

#include "base/memory.h"
#include "store/disk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

struct checked_reader {
    struct store *store;
    const struct payload *payload;
    enum read_mode mode;
    int64_t position; /* of the next byte to give out */
    int64_t end;

    struct buffer batch; /* of struct chunk_checksum */
    size_t next_in_batch;
    int64_t batch_end;
    bool had_checksum;

    struct store_reader *source;
    struct span unread; /* of the source's current span */

    char *spare;       /* for a chunk that the caller cannot take whole */
    struct bytes kept; /* what the caller has yet to take of it */
};

struct checked_reader *checked_reader_open(struct store *store, struct payload_range range,
                                           enum read_mode mode)
{
    struct checked_reader *reader = allocate(sizeof *reader);
    *reader = (struct checked_reader){
        .store = store,
        .payload = range.payload,
        .mode = mode,
        .position = range.offset,
        .end = range.offset + range.length,
        .batch = buffer_with_limit(SIZE_MAX),
    };
    return reader;
}

static void close_source(struct checked_reader *reader)
{
    store_close_reader(reader->source);
    reader->source = NULL;
    reader->unread.length = 0;
}

void checked_reader_close(struct checked_reader *reader)
{
    if (!reader)
        return;
    close_source(reader);
    buffer_free(&reader->batch);
    free(reader->spare);
    free(reader);
}

bool checked_reader_had_checksum(const struct checked_reader *reader)
{
    return reader->had_checksum;
}

/* NULL past the end of the batch. */
static const struct chunk_checksum *in_batch(const struct checked_reader *reader, size_t index)
{
    const struct chunk_checksum *chunks = (const struct chunk_checksum *)reader->batch.data;
    return index < reader->batch.size / sizeof *chunks ? &chunks[index] : NULL;
}

static enum status load_batch(struct checked_reader *reader, struct error *error)
{
    const struct checksum_source *checksums = reader->payload->checksums;
    close_source(reader);
    buffer_clear(&reader->batch);
    reader->next_in_batch = 0;
    reader->batch_end = MIN(reader->end, reader->position + CHECKSUM_BATCH_BYTES);
    if (!checksums)
        return STATUS_OK;

    enum status status =
        checksums->load(checksums, reader->position, reader->batch_end, &reader->batch, error);
    size_t count = reader->batch.size / sizeof(struct chunk_checksum);
    if (count > 0)
        reader->batch_end = chunk_end(in_batch(reader, count - 1));
    if (status == STATUS_OK && reader->batch_end > reader->payload->size)
        return fail(error, STATUS_UNAVAILABLE, "a list of checksums is longer than its payload");
    return status;
}

/* The chunk that holds the position. Bytes that have no checksum make chunks that start there. */
static struct chunk_checksum current_chunk(struct checked_reader *reader)
{
    const struct chunk_checksum *next = in_batch(reader, reader->next_in_batch);
    reader->had_checksum = next && next->position <= reader->position;
    if (reader->had_checksum)
        return *next;
    int64_t unchecked = (next ? next->position : reader->batch_end) - reader->position;
    return (struct chunk_checksum){reader->position, MIN(unchecked, CHECKSUM_CHUNK_BYTES), {{0}}};
}

/* Makes `unread` hold some bytes. A source that is not yet open starts at `position`. */
static enum status find_span(struct checked_reader *reader, int64_t position, struct error *error)
{
    enum status status = STATUS_OK;
    if (!reader->source)
        status = (reader->mode == READ_ORIGINAL ? store_read_original : store_read)(
            reader->store, reader->payload, position, reader->batch_end - position, &reader->source,
            error);
    if (status == STATUS_OK && reader->unread.length == 0)
        status = store_next(reader->source, &reader->unread, error);
    return status;
}

static enum status copy_chunk(struct checked_reader *reader, struct chunk_checksum chunk,
                              char *data, struct error *error)
{
    struct span *span = &reader->unread;
    for (int64_t done = 0; done < chunk.size;) {
        enum status status = find_span(reader, chunk.position, error);
        if (status != STATUS_OK)
            return status;
        ssize_t count = pread(span->descriptor, data + done, MIN(span->length, chunk.size - done),
                              span->offset);
        if (count < 0)
            return disk_failure(error, "read", "the payload");
        if (count == 0)
            return fail(error, STATUS_DAMAGED, "the payload is cut short at byte %" PRId64,
                        chunk.position + done);
        span->offset += count;
        span->length -= count;
        done += count;
    }
    if (reader->had_checksum &&
        !checksum_equal(checksum_of((struct bytes){data, chunk.size}), chunk.sum))
        return fail(error, STATUS_DAMAGED,
                    "bytes %" PRId64 "-%" PRId64 " of the payload do not match their checksum",
                    chunk.position, chunk_end(&chunk) - 1);
    return STATUS_OK;
}

static enum status read_chunk(struct checked_reader *reader, struct chunk_checksum chunk,
                              char *data, struct error *error)
{
    enum status status = copy_chunk(reader, chunk, data, error);
    /* A span that is left unread shows that the local file failed, and not the bucket. */
    bool may_be_local = status == STATUS_DAMAGED || (status != STATUS_OK && reader->unread.length);
    if (may_be_local && store_drop_copies(reader->store, reader->payload)) {
        const struct error cause = *error;
        close_source(reader);
        reader->mode = READ_ORIGINAL;
        status = copy_chunk(reader, chunk, data, error);
        if (status == STATUS_OK)
            log_event(reader->store->runtime->log, LOG_WARNING,
                      "a local copy was damaged, so the bucket was read again",
                      LOG_TEXT("error", cause.message));
    }
    reader->next_in_batch += reader->had_checksum;
    return status;
}

enum status checked_reader_start(struct checked_reader *reader, struct error *error)
{
    enum status status = load_batch(reader, error);
    return status == STATUS_OK ? find_span(reader, current_chunk(reader).position, error) : status;
}

enum status checked_read(struct checked_reader *reader, char *data, size_t *size,
                         struct error *error)
{
    REQUIRE(*size > 0 && reader->position < reader->end);
    if (reader->kept.size == 0) {
        enum status status =
            reader->position < reader->batch_end ? STATUS_OK : load_batch(reader, error);
        if (status != STATUS_OK)
            return status;
        struct chunk_checksum chunk = current_chunk(reader);
        int64_t wanted = MIN(chunk_end(&chunk), reader->end) - reader->position;
        if (wanted == chunk.size && (size_t)wanted <= *size) {
            *size = wanted;
            status = read_chunk(reader, chunk, data, error);
            reader->position += wanted;
            return status;
        }
        if (!reader->spare)
            reader->spare = reallocate(NULL, CHECKSUM_CHUNK_BYTES, 1);
        status = read_chunk(reader, chunk, reader->spare, error);
        if (status != STATUS_OK)
            return status;
        reader->kept = (struct bytes){reader->spare + (reader->position - chunk.position), wanted};
    }
    *size = MIN(*size, reader->kept.size);
    memcpy(data, reader->kept.data, *size);
    reader->kept =
        (struct bytes){(const char *)reader->kept.data + *size, reader->kept.size - *size};
    reader->position += (int64_t)*size;
    return STATUS_OK;
}
