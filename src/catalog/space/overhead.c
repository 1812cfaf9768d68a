#include "catalog/overhead.h"

#include "catalog/removal.h"
#include "catalog/rows.h"

#define ARRIVING(bytes) \
    "coalesce((SELECT sum(" bytes ") FROM cached_arrivals AS arrival WHERE upload = id), 0)"
#define UPLOAD_BYTES "bytes + " ARRIVING("arrival.bytes")
#define LONG_HOLDS " FROM cached_locations WHERE reap_at > {now} + $1 AND held_for IS NOT NULL"

struct limited_arrival {
    const struct arrival *arrival;
    int64_t most_bytes;
};

static enum status note_arrival(struct session *session, void *context)
{
    const struct limited_arrival *limited = context;
    const struct arrival *arrival = limited->arrival;
    sql_write(session,
              "INSERT INTO cached_arrivals VALUES ($1, $2, $3, $4)"
              " ON CONFLICT (upload, writer) DO UPDATE SET bytes = $3",
              BYTES(BYTES_OF(arrival->upload)), INTEGER(arrival->writer), INTEGER(arrival->bytes),
              INTEGER(arrival->is_payload));
    if (limited->most_bytes == 0)
        return STATUS_OK;

    /* The repository's lock makes blocks that start together take turns. */
    repository_adjust(session, arrival->repository, 0, 0);
    if (sql_find(session,
                 "SELECT sum(" UPLOAD_BYTES ") - (SELECT coalesce(max(bytes), 0)"
                 "  FROM cached_arrivals WHERE upload = $2 AND writer <> $3)"
                 " FROM cached_uploads WHERE repository = $1",
                 TEXT(arrival->repository), BYTES(BYTES_OF(arrival->upload)),
                 INTEGER(arrival->writer)) &&
        sql_integer(session, 0) > limited->most_bytes)
        return sql_fail(session, STATUS_TOO_LARGE, "too many bytes are arriving");
    return STATUS_OK;
}

enum status catalog_note_arrival(struct catalog *catalog, const struct arrival *arrival,
                                 int64_t most_bytes, struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_WRITE, note_arrival,
                       &(struct limited_arrival){arrival, most_bytes}, error);
}

enum status catalog_end_arrival(struct catalog *catalog, const struct arrival *arrival,
                                struct error *error)
{
    return catalog_run_statement(catalog, WORK_WRITE, NULL, error, END_ARRIVAL,
                                 BYTES(BYTES_OF(arrival->upload)), INTEGER(arrival->writer));
}

static enum status find_largest_overhead(struct session *session, void *context)
{
    struct overhead *overhead = context;
    *overhead = (struct overhead){0};
    // clang-format off
    if (!sql_find(session,
                  "SELECT repository, sum(size), sum(declared) FROM ("
                  "  SELECT repository, " UPLOAD_BYTES " AS size, "
                         ARRIVING("arrival.bytes * is_payload") " AS declared FROM cached_uploads"
                  "  UNION ALL SELECT held_for, size, 0" LONG_HOLDS
                  " ) AS overhead GROUP BY repository ORDER BY 2 DESC LIMIT 1",
                  INTEGER(HOLD_MS)))
        return STATUS_OK;
    // clang-format on
    sql_text(session, 0, overhead->repository, sizeof overhead->repository);
    overhead->bytes = sql_integer(session, 1);
    overhead->declared_bytes = sql_integer(session, 2);

    if (sql_find(session,
                 "SELECT id, " UPLOAD_BYTES " FROM cached_uploads WHERE repository = $1"
                 " ORDER BY 2 DESC LIMIT 1",
                 TEXT(overhead->repository))) {
        overhead->largest_upload = sql_location_id(session, 0);
        overhead->largest_upload_bytes = sql_integer(session, 1);
    }
    return STATUS_OK;
}

enum status catalog_largest_overhead(struct catalog *catalog, struct overhead *overhead,
                                     struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_largest_overhead, overhead, error);
}

static enum status total_long_holds(struct session *session, void *context)
{
    struct long_holds *holds = context;
    if (sql_find(session,
                 "SELECT sum(CASE WHEN held_for = $2 THEN size END), sum(size),"
                 " count(DISTINCT held_for)" LONG_HOLDS,
                 INTEGER(HOLD_MS), TEXT(holds->repository))) {
        holds->repository_bytes = sql_integer(session, 0);
        holds->bytes = sql_integer(session, 1);
        holds->repository_count = sql_integer(session, 2);
    }
    return STATUS_OK;
}

enum status catalog_total_long_holds(struct catalog *catalog, struct long_holds *holds,
                                     struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_READ, total_long_holds, holds, error);
}
