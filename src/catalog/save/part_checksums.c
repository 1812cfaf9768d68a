#include "catalog/save/part_checksums.h"

#include "catalog/uploads.h"

/* Takes the Upload, the Part, and the start and the end of a stretch of it. */
#define WITHIN_STRETCH \
    " WHERE upload = $1 AND part = $2 AND position >= $3 AND position < $4 AND position + size <= $4"

void part_checksums_add(struct session *session, struct location_id upload, int64_t part,
                        const struct checksum_run *run)
{
    sql_write(session,
              "INSERT INTO cached_part_checksums VALUES ($1, $2, $3, $4, $5)"
              " ON CONFLICT DO NOTHING",
              BYTES(BYTES_OF(upload)), INTEGER(part), INTEGER(run->position), INTEGER(run->size),
              BYTES(checksum_run_sums(run)));
}

void part_checksums_delete(struct session *session, struct location_id upload,
                           struct extent stretch)
{
    if (stretch.length > 0)
        sql_write(session, "DELETE FROM cached_part_checksums" WITHIN_STRETCH,
                  BYTES(BYTES_OF(upload)), INTEGER(stretch.object.name), INTEGER(stretch.offset),
                  INTEGER(stretch.offset + stretch.length));
}

void part_checksums_join(struct session *session, const struct payload *payload, int64_t location)
{
    int64_t position = 0;
    for (size_t index = 0; index < payload->extent_count; index++) {
        const struct extent *extent = &payload->extents[index];
        sql_write(session,
                  "INSERT INTO cached_checksums SELECT $5, position - $3 + $6, size, sums"
                  " FROM cached_part_checksums" WITHIN_STRETCH,
                  BYTES(BYTES_OF(payload->location)), INTEGER(extent->object.name),
                  INTEGER(extent->offset), INTEGER(extent->offset + extent->length),
                  INTEGER(location), INTEGER(position));
        position += extent->length;
    }
}

struct new_run {
    struct location_id upload;
    int64_t part;
    const struct checksum_run *run;
};

static enum status add_run(struct session *session, void *context)
{
    const struct new_run *added = context;
    if (!sql_find(session, "SELECT 1 FROM cached_uploads WHERE id = $1 {for_update}",
                  BYTES(BYTES_OF(added->upload))))
        return sql_fail(session, STATUS_ABSENT, UPLOAD_IS_GONE);
    part_checksums_add(session, added->upload, added->part, added->run);
    return STATUS_OK;
}

enum status catalog_add_part_checksums(struct catalog *catalog, struct location_id upload,
                                       int64_t part, const struct checksum_run *run,
                                       struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_WRITE, add_run, &(struct new_run){upload, part, run},
                       error);
}
