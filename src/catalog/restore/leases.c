#include "catalog/leases.h"

#include "catalog/rows.h"

_Static_assert(LEASE_PART_READER == 1 && LEASE_MERGE == 3, "the SQL in rows.h names these kinds");

enum {
    PURGE_BATCH = 1000
};

struct new_lease {
    struct location_id location_id;
    int64_t id;
    int64_t duration_ms;
    struct location *location;
};

static void insert_lease(struct session *session, const struct new_lease *lease,
                         enum lease_kind kind)
{
    sql_write(session,
              "INSERT INTO cached_leases VALUES ($1, $2, $3, {now} + $4)"
              " ON CONFLICT (location, id) DO UPDATE"
              " SET expires_at = {greatest}(cached_leases.expires_at, excluded.expires_at)",
              INTEGER(lease->location->number), INTEGER(lease->id), INTEGER(kind),
              INTEGER(lease->duration_ms));
}

#define SELECT_READABLE        \
    "SELECT " LOCATION_COLUMNS \
    " FROM cached_locations WHERE id = $1 AND (reap_at IS NULL OR reap_at > 0)"

static enum status read_location(struct session *session, const char *sql,
                                 const struct new_lease *lease)
{
    if (!sql_find(session, sql, BYTES(BYTES_OF(lease->location_id))))
        return sql_fail(session, STATUS_ABSENT, "the cache entry is gone");
    *lease->location = sql_location(session);
    return STATUS_OK;
}

static enum status find_readable(struct session *session, void *context)
{
    return read_location(session, SELECT_READABLE, context);
}

enum status catalog_find_readable(struct catalog *catalog, struct location_id id,
                                  struct location *location, struct error *error)
{
    return catalog_run(catalog, WORK_READ_ANYWHERE, find_readable,
                       &(struct new_lease){.location_id = id, .location = location}, error);
}

static enum lease_kind kind_of_reader(const struct location *location)
{
    return location->object == UNMERGED ? LEASE_PART_READER : LEASE_STORAGE_READER;
}

static enum status take_reader_lease(struct session *session, void *context)
{
    const struct new_lease *lease = context;
    enum status status = read_location(session, SELECT_READABLE " {for_share}", lease);
    if (status == STATUS_OK)
        insert_lease(session, lease, kind_of_reader(lease->location));
    return status;
}

enum status catalog_take_reader_lease(struct catalog *catalog, struct location_id id, int64_t lease,
                                      int64_t duration_ms, struct location *location,
                                      struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_WRITE, take_reader_lease,
                       &(struct new_lease){id, lease, duration_ms, location}, error);
}

enum status catalog_try_reader_lease(struct catalog *catalog, struct location_id id, int64_t lease,
                                     int64_t duration_ms, struct location *location,
                                     struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, take_reader_lease,
                       &(struct new_lease){id, lease, duration_ms, location}, error);
}

static enum status add_late_lease(struct session *session, void *context)
{
    const struct new_lease *lease = context;
    if (!sql_find(session, "SELECT 1 FROM cached_locations WHERE number = $1 {for_share}",
                  INTEGER(lease->location->number)))
        return sql_fail(session, STATUS_ABSENT, "the cache entry is gone");
    insert_lease(session, lease, kind_of_reader(lease->location));
    return STATUS_OK;
}

enum status catalog_add_late_lease(struct catalog *catalog, struct location location, int64_t lease,
                                   struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, add_late_lease,
                       &(struct new_lease){location.id, lease, LEASE_MS, &location}, error);
}

struct lease_list {
    struct lease_row *leases;
    size_t count;
};

static enum status renew_leases(struct session *session, void *context)
{
    const struct lease_list *list = context;
    for (size_t index = 0; index < list->count; index++) {
        struct lease_row *lease = &list->leases[index];
        lease->lost = sql_run(session,
                              "UPDATE cached_leases SET expires_at = {now} + $3 WHERE location = $1"
                              " AND id = $2 AND (kind <> $4 OR expires_at > {now})",
                              INTEGER(lease->location), INTEGER(lease->id), INTEGER(LEASE_MS),
                              INTEGER(LEASE_MERGE)) == 0;
    }
    return STATUS_OK;
}

enum status catalog_renew_leases(struct catalog *catalog, struct lease_row *leases, size_t count,
                                 struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, renew_leases, &(struct lease_list){leases, count},
                       error);
}

static enum status release_leases(struct session *session, void *context)
{
    const struct lease_list *list = context;
    for (size_t index = 0; index < list->count; index++)
        sql_write(session, "DELETE FROM cached_leases WHERE location = $1 AND id = $2",
                  INTEGER(list->leases[index].location), INTEGER(list->leases[index].id));
    return STATUS_OK;
}

enum status catalog_release_leases(struct catalog *catalog, const struct lease_row *leases,
                                   size_t count, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, release_leases,
                       &(struct lease_list){(struct lease_row *)leases, count}, error);
}

enum status catalog_purge_leases(struct catalog *catalog, int64_t *purged, struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_WRITE, purged, error,
        "DELETE FROM cached_leases WHERE (location, id) IN (SELECT location, id FROM cached_leases"
        " WHERE expires_at <= {now} LIMIT $1 {for_update} {skip_locked})",
        INTEGER(PURGE_BATCH));
}

#define AWAITS_MERGE "object < 0 AND reap_at IS NULL AND NOT " LIVE_LEASE_ON("number", MERGE_LEASE)

static bool lock_location(struct session *session, int64_t number)
{
    return sql_find(session, "SELECT 1 FROM cached_locations WHERE number = $1 {for_update}",
                    INTEGER(number));
}

static enum status begin_merge(struct session *session, void *context)
{
    const struct new_lease *lease = context;

    sql_run_bare(session,
                 "SELECT " LOCATION_COLUMNS " FROM cached_locations WHERE number ="
                 " (SELECT location FROM cached_parts WHERE due_at <= {now} AND"
                 "  (SELECT " AWAITS_MERGE " FROM cached_locations WHERE number = location)"
                 " ORDER BY due_at LIMIT 1)");
    if (!sql_next(session))
        return sql_fail(session, STATUS_ABSENT, "no Merge is due");
    *lease->location = sql_location(session);

    lock_location(session, lease->location->number);
    if (sql_run(session,
                "UPDATE cached_locations SET merge_started_at = {now}"
                " WHERE number = $1 AND " AWAITS_MERGE,
                INTEGER(lease->location->number)) == 0)
        return sql_fail(session, STATUS_CONFLICT, "another worker took the Merge");
    insert_lease(session, lease, LEASE_MERGE);
    return STATUS_OK;
}

enum status catalog_begin_merge(struct catalog *catalog, int64_t lease, struct location *location,
                                struct error *error)
{
    struct new_lease wanted = {.id = lease, .duration_ms = LEASE_MS, .location = location};
    enum status status = STATUS_CONFLICT;
    while (status == STATUS_CONFLICT)
        status = catalog_run(catalog, WORK_WRITE, begin_merge, &wanted, error);
    return status;
}

struct merge_end {
    struct lease_row lease;
    bool is_merged;
    int64_t delay_ms;
};

static enum status end_merge(struct session *session, void *context)
{
    const struct merge_end *end = context;
    const struct value location = INTEGER(end->lease.location);

    lock_location(session, end->lease.location);
    if (sql_run(session,
                "DELETE FROM cached_leases WHERE location = $1 AND id = $2 AND expires_at > {now}",
                location, INTEGER(end->lease.id)) == 0)
        return sql_fail(session, STATUS_CONFLICT, "the Merge Lease was lost");
    if (end->is_merged)
        sql_run(session,
                "UPDATE cached_locations SET object = $2, merged_at = {now} WHERE number = $1",
                location, INTEGER(MERGED_OBJECT));
    sql_write(session, "UPDATE cached_parts SET due_at = {now} + $2 WHERE location = $1", location,
              INTEGER(end->delay_ms));
    return STATUS_OK;
}

enum status catalog_commit_merge(struct catalog *catalog, struct lease_row lease,
                                 struct error *error)
{
    /* The delay keeps its Parts, until they are dropped, out of the search for the next Merge. */
    return catalog_run(catalog, WORK_PATIENT_WRITE, end_merge,
                       &(struct merge_end){lease, true, DAY_MS}, error);
}

enum status catalog_postpone_merge(struct catalog *catalog, struct lease_row lease,
                                   int64_t delay_ms, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, end_merge,
                       &(struct merge_end){.lease = lease, .delay_ms = delay_ms}, error);
}
