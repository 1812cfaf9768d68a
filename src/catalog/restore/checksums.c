/* Reading checksums. */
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
static enum status sql_run_view(struct session *session, struct run_view *run)
{
    run->position = sql_integer(session, 0);
    run->size = sql_integer(session, 1);
    struct bytes sums = sql_bytes(session, 2);
    run->sums = sums.data;
    if (run->size > CHECKSUM_RUN_BYTES ||
        sums.size != howmany(run->size, CHECKSUM_CHUNK_BYTES) * sizeof *run->sums)
        return sql_fail(session, STATUS_UNAVAILABLE, "a run of checksums has the wrong length");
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
    while (sql_next(session)) {
        struct run_view run;
        enum status status = sql_run_view(session, &run);
        if (status != STATUS_OK)
            return status;
        chunks_of_run(run, search->from, search->to, search->chunks);
    }
    return STATUS_OK;
}

static enum status load(const struct checksum_source *source, int64_t from, int64_t to,
                        struct buffer *chunks, struct error *error)
{
    const struct stored_checksums *stored = (const struct stored_checksums *)source;
    return catalog_read_for_download(stored->catalog, read_chunks,
                                     &(struct chunk_search){stored->location, from, to, chunks},
                                     error);
}

struct stored_checksums catalog_checksums(struct catalog *catalog, int64_t location)
{
    return (struct stored_checksums){{load}, catalog, location};
}

struct run_search {
    struct location_id upload;
    int64_t part;
    int64_t edge;
    struct checksum_run *run;
};

static enum status find_run_across(struct session *session, void *context)
{
    const struct run_search *search = context;
    if (!sql_find(
            session,
            "SELECT position, size, sums FROM cached_part_checksums WHERE upload = $1"
            " AND part = $2 AND position > $3 AND position < $4 AND position + size > $4 LIMIT 1",
            BYTES(BYTES_OF(search->upload)), INTEGER(search->part),
            INTEGER(search->edge - CHECKSUM_RUN_BYTES), INTEGER(search->edge)))
        return sql_fail(session, STATUS_ABSENT, "no run of checksums lies across that place");
    struct run_view found;
    enum status status = sql_run_view(session, &found);
    if (status == STATUS_OK) {
        search->run->position = found.position;
        search->run->size = found.size;
        memcpy(search->run->sums, found.sums, checksum_run_sums(search->run).size);
    }
    return status;
}

enum status catalog_find_run_across(struct catalog *catalog, struct location_id upload,
                                    int64_t part, int64_t edge, struct checksum_run *run,
                                    struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_READ, find_run_across,
                       &(struct run_search){upload, part, edge, run}, error);
}
