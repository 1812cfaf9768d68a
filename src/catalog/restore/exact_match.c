#include "catalog/tool_entries.h"

#include "catalog/rows.h"
#include "catalog/small_payloads.h"

/* Takes a partition, the key, the scope's index, and whether to read the payload. */
static const char exact_sql[] =
    "SELECT found.*, checksum, bytes FROM"
    " (SELECT " LOCATION_COLUMNS ", CAST($3 AS BIGINT) AS scope_index, on_other_ref, headers"
    "  FROM cached_entries CROSS JOIN cached_locations"
    "  WHERE shelf = $1 AND key = $2 AND number = location) AS found"
    " LEFT JOIN cached_small_payloads AS small ON small.number = (-1 - object) * $4";

enum {
    PROBE_WIDTH = 4
};

enum {
    COLUMN_SCOPE = LOCATION_COLUMN_COUNT,
    COLUMN_OTHER_REF,
    COLUMN_HEADERS,
    COLUMN_CHECKSUM,
};

struct exact_search {
    struct tool_entry *entry;
    struct buffer *bytes;
    enum status status;
};

static void read_entry(struct session *session, void *context)
{
    struct exact_search *search = context;
    struct tool_entry *entry = search->entry;
    entry->location = sql_location(session);
    entry->scope_index = (size_t)sql_integer(session, COLUMN_SCOPE);
    entry->is_on_other_ref = sql_integer(session, COLUMN_OTHER_REF);
    sql_text(session, COLUMN_HEADERS, entry->headers, sizeof entry->headers);

    search->status = STATUS_OK;
    if (search->bytes && is_in_database(entry->location.object) &&
        !small_payload_copy(session, COLUMN_CHECKSUM, entry->location.size, search->bytes))
        search->status = STATUS_DAMAGED;
}

enum status catalog_find_exact(struct catalog *catalog, const struct search *search,
                               struct tool_entry *entry, struct buffer *bytes, struct error *error)
{
    struct partition partitions[JOB_MAX_SCOPES];
    struct value probes[JOB_MAX_SCOPES * PROBE_WIDTH];
    for (size_t index = 0; index < search->scope_count; index++) {
        struct value *probe = &probes[index * PROBE_WIDTH];
        partitions[index] =
            partition_of(search->repository, search->scopes[index], search->version);
        probe[0] = BYTES(BYTES_OF(partitions[index]));
        probe[1] = BYTES(bytes_of_text(search->keys[0]));
        probe[2] = INTEGER(index);
        probe[3] = INTEGER(bytes != NULL);
    }

    struct exact_search found = {entry, bytes, STATUS_ABSENT};
    const struct query query = {exact_sql, QUERY_FIRST, probes, PROBE_WIDTH, search->scope_count};
    enum status status =
        catalog_find(catalog, &(struct finding){query, read_entry, &found, true}, error);
    if (status != STATUS_OK || found.status == STATUS_OK)
        return status;
    return fail(error, found.status,
                found.status == STATUS_ABSENT ? "no entry has this key" : SMALL_PAYLOAD_IS_DAMAGED);
}

struct held_search {
    const struct search *search;
    struct location_id *location;
};

static enum status find_held_blob(struct session *session, void *context)
{
    const struct held_search *held = context;
    if (!sql_find(session,
                  "SELECT id FROM cached_held_blobs CROSS JOIN cached_locations"
                  " WHERE repository = $1 AND key = $2 AND number = location AND reap_at + 0 > 0",
                  TEXT(held->search->repository), BYTES(bytes_of_text(held->search->keys[0]))))
        return sql_fail(session, STATUS_ABSENT, "no entry has this key");
    *held->location = sql_location_id(session, 0);
    return STATUS_OK;
}

enum status catalog_find_held_blob(struct catalog *catalog, const struct search *search,
                                   struct location_id *location, struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_held_blob, &(struct held_search){search, location},
                       error);
}
