/* The checksums of payloads. */
#include "catalog/checksums.h"

#include "catalog/driver/sql.h"

#include <sys/param.h>

/* Bounds a batch of a payload that came in very small blocks. */
enum {
    BATCH_MAX_RUNS = 2048
};

struct chunk_search {
    int64_t location;
    int64_t from;
    int64_t to;
    struct buffer *chunks;
};

/* Reads a run's position, size and sums from the row. */
static enum status append_chunks(struct session *session, const struct chunk_search *search)
{
    struct chunk_checksum chunk = {.position = sql_integer(session, 0)};
    int64_t size = sql_integer(session, 1);
    int64_t end = chunk.position + size;
    struct bytes sums = sql_bytes(session, 2);
    if (sums.size != howmany(size, CHECKSUM_CHUNK_BYTES) * sizeof chunk.sum)
        return sql_fail(session, STATUS_UNAVAILABLE, "a run of checksums has the wrong length");

    for (const struct checksum *sum = sums.data; chunk.position < MIN(end, search->to); sum++) {
        chunk.size = MIN(end - chunk.position, CHECKSUM_CHUNK_BYTES);
        chunk.sum = *sum;
        if (chunk_end(&chunk) > search->from)
            buffer_append(search->chunks, &chunk, sizeof chunk);
        chunk.position += chunk.size;
    }
    return STATUS_OK;
}

static enum status read_chunks(struct session *session, void *context)
{
    const struct chunk_search *search = context;
    buffer_clear(search->chunks);
    sql_run(session,
            "SELECT position, size, sums FROM cached_checksums WHERE location = $1"
            " AND position > $2 AND position < $4 AND position + size > $3"
            " ORDER BY position LIMIT $5",
            INTEGER(search->location), INTEGER(search->from - CHECKSUM_RUN_BYTES),
            INTEGER(search->from), INTEGER(search->to), INTEGER(BATCH_MAX_RUNS));
    enum status status = STATUS_OK;
    while (status == STATUS_OK && sql_next(session))
        status = append_chunks(session, search);
    return status;
}

static enum status load(const struct checksum_source *source, int64_t from, int64_t to,
                        struct buffer *chunks, struct error *error)
{
    const struct stored_checksums *stored = (const struct stored_checksums *)source;
    return catalog_run(stored->catalog, WORK_READ_ANYWHERE, read_chunks,
                       &(struct chunk_search){stored->location, from, to, chunks}, error);
}

struct stored_checksums catalog_checksums(struct catalog *catalog, int64_t location)
{
    return (struct stored_checksums){{load}, catalog, location};
}
