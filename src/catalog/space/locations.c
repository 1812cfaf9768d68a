#include "catalog/locations.h"

#include "catalog/rows.h"
#include "catalog/small_payloads.h"

#include <endian.h>

struct location sql_location(struct session *session)
{
    return (struct location){.number = sql_integer(session, 0),
                             .id = sql_location_id(session, 1),
                             .size = sql_integer(session, 2),
                             .object = sql_integer(session, 3),
                             .created_at = sql_integer(session, 4)};
}

void extents_encode(const struct payload *payload, struct buffer *encoded)
{
    for (size_t index = 0; index < payload->extent_count; index++) {
        const struct extent *extent = &payload->extents[index];
        const uint64_t fields[] = {htole64(extent->object.name), htole64(extent->object.size),
                                   htole64(extent->offset), htole64(extent->length)};
        buffer_append(encoded, fields, sizeof fields);
    }
}

void extents_decode(struct bytes encoded, struct buffer *extents)
{
    uint64_t fields[4];
    for (size_t done = 0; done + sizeof fields <= encoded.size; done += sizeof fields) {
        memcpy(fields, (const char *)encoded.data + done, sizeof fields);
        const struct extent extent = {{(int64_t)le64toh(fields[0]), (int64_t)le64toh(fields[1])},
                                      (int64_t)le64toh(fields[2]),
                                      (int64_t)le64toh(fields[3])};
        buffer_append(extents, &extent, sizeof extent);
    }
}

struct location_search {
    struct location_id id;
    struct location *location;
    enum folder_use use;
};

static enum status find_location(struct session *session, void *context)
{
    struct location_search *search = context;
    if (!sql_find(session,
                  "SELECT " LOCATION_COLUMNS ","
                  " (SELECT count(*) FROM cached_parts WHERE location = number)"
                  " FROM cached_locations WHERE id = $1",
                  BYTES(BYTES_OF(search->id))))
        return sql_fail(session, STATUS_ABSENT, "the Storage Location is gone");
    *search->location = sql_location(session);
    search->use = sql_integer(session, LOCATION_COLUMN_COUNT) ? FOLDER_IN_FLUX : FOLDER_SETTLED;
    return STATUS_OK;
}

enum status catalog_find_location(struct catalog *catalog, struct location_id id,
                                  struct location *location, struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_location,
                       &(struct location_search){.id = id, .location = location}, error);
}

static enum status find_folder_use(struct session *session, void *context)
{
    struct location_search *search = context;
    /* Uploads first: a finalize between the two statements moves the id the same way. */
    search->use = FOLDER_IN_FLUX;
    if (!sql_find(session, "SELECT 1 FROM cached_uploads WHERE id = $1",
                  BYTES(BYTES_OF(search->id))) &&
        find_location(session, search) == STATUS_ABSENT)
        search->use = FOLDER_UNUSED;
    return STATUS_OK;
}

enum status catalog_folder_use(struct catalog *catalog, struct location_id id, enum folder_use *use,
                               struct location *location, struct error *error)
{
    struct location_search search = {.id = id, .location = location};
    enum status status = catalog_run(catalog, WORK_READ, find_folder_use, &search, error);
    *use = search.use;
    return status;
}

struct parts_search {
    int64_t number;
    struct buffer *extents;
};

static enum status read_parts(struct session *session, void *context)
{
    const struct parts_search *search = context;
    if (!sql_find(session, "SELECT extents FROM cached_parts WHERE location = $1",
                  INTEGER(search->number)))
        return sql_fail(session, STATUS_ABSENT, "the location's Parts are gone");
    buffer_clear(search->extents);
    extents_decode(sql_bytes(session, 0), search->extents);
    return STATUS_OK;
}

enum status catalog_read_parts(struct catalog *catalog, int64_t number, struct buffer *extents,
                               struct error *error)
{
    return catalog_read_for_download(catalog, read_parts, &(struct parts_search){number, extents},
                                     error);
}

/* Runs `sql` for each location, and keeps those for which it changed a row. The locations are
 * locked by now, so it sees every lease that was taken before. */
static void keep_changed(struct session *session, const char *sql, struct locations *locations)
{
    size_t kept = 0;
    for (size_t index = 0; index < locations->count; index++)
        if (sql_run(session, sql, INTEGER(locations->items[index].number)) > 0)
            locations->items[kept++] = locations->items[index];
    locations->count = kept;
}

static enum status drop_parts(struct session *session, void *context)
{
    struct locations *dropped = context;
    int64_t numbers[LOCATION_BATCH];
    size_t count = 0;

    sql_run(session,
            "SELECT location FROM cached_parts"
            " WHERE (SELECT object FROM cached_locations WHERE number = location) >= 0"
            "  AND NOT " LIVE_LEASE_ON("cached_parts.location", PART_READER_LEASE) //
            " ORDER BY location LIMIT $1",
            INTEGER(LOCATION_BATCH));
    while (sql_next(session))
        numbers[count++] = sql_integer(session, 0);

    /* Reaping and eviction lock locations in other orders, so waiting here could deadlock. */
    dropped->count = 0;
    for (size_t index = 0; index < count; index++)
        if (sql_find(session,
                     "SELECT " LOCATION_COLUMNS
                     " FROM cached_locations WHERE number = $1 {for_update} {skip_locked}",
                     INTEGER(numbers[index])))
            dropped->items[dropped->count++] = sql_location(session);

    keep_changed(session,
                 "DELETE FROM cached_parts WHERE location = $1"
                 " AND NOT " LIVE_LEASE_ON("$1", PART_READER_LEASE),
                 dropped);
    for (size_t index = 0; index < dropped->count; index++)
        sql_write(session, "UPDATE cached_locations SET parts_deleted_at = {now} WHERE number = $1",
                  INTEGER(dropped->items[index].number));
    return STATUS_OK;
}

enum status catalog_drop_parts(struct catalog *catalog, struct locations *dropped,
                               struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, drop_parts, dropped, error);
}

struct reaping {
    struct hold_cut cut;
    struct locations *reaped;
};

/* An access that arrived after the entry was removed lengthens the hold. */
#define NOT_ACCESSED_LATELY               \
    "(reap_at = 0 OR {now} - hold_ms >= " \
    "(SELECT accessed_at FROM cached_accesses WHERE location = number))"

#define LOCK_UNLEASED(condition)                                         \
    "SELECT " LOCATION_COLUMNS " FROM cached_locations WHERE " condition \
    " AND NOT " LIVE_LEASE_ON("number",                                  \
                              ANY_LEASE) " ORDER BY reap_at, number LIMIT $1 {for_update}"

static enum status reap(struct session *session, void *context)
{
    const struct reaping *reaping = context;
    struct locations *reaped = reaping->reaped;
    int64_t wanted_bytes = reaping->cut.wanted_bytes > 0 ? reaping->cut.wanted_bytes : INT64_MAX;

    if (reaping->cut.wanted_bytes > 0)
        sql_run(session,
                LOCK_UNLEASED("reap_at IS NOT NULL AND (hold_ms <= $2 OR " NOT_ACCESSED_LATELY ")"
                              " AND ($3 = '' OR held_for = $3) AND " IS_IN_STORE),
                INTEGER(LOCATION_BATCH), INTEGER(reaping->cut.longest_hold_ms),
                TEXT(reaping->cut.repository ? reaping->cut.repository : ""));
    else
        sql_run(session, LOCK_UNLEASED("reap_at <= {now} AND " NOT_ACCESSED_LATELY),
                INTEGER(LOCATION_BATCH));
    for (reaped->count = 0; wanted_bytes > 0 && sql_next(session); reaped->count++) {
        reaped->items[reaped->count] = sql_location(session);
        wanted_bytes -= reaped->items[reaped->count].size;
    }

    keep_changed(session,
                 "DELETE FROM cached_locations WHERE number = $1"
                 " AND NOT " LIVE_LEASE_ON("$1", ANY_LEASE),
                 reaped);
    for (size_t index = 0; index < reaped->count; index++) {
        const struct value number = INTEGER(reaped->items[index].number);
        sql_write(session, "DELETE FROM cached_accesses WHERE location = $1", number);
        sql_write(session, "DELETE FROM cached_parts WHERE location = $1", number);
        sql_write(session, "DELETE FROM cached_checksums WHERE location = $1", number);
        sql_write(session, "DELETE FROM cached_held_blobs WHERE location = $1", number);
        sql_write(session, "DELETE FROM cached_leases WHERE location = $1", number);
    }
    small_payloads_delete(session, reaped);
    return STATUS_OK;
}

enum status catalog_reap(struct catalog *catalog, struct hold_cut cut, struct locations *reaped,
                         struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, reap, &(struct reaping){cut, reaped}, error);
}
