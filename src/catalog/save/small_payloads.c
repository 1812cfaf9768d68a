#include "catalog/small_payloads.h"

#include "base/checksum.h"
#include "catalog/rows.h"

/* The running total is spread over several rows, so that saves seldom wait for each other's lock.
 * Deletes all use one more row, so no transaction locks two. Only the sum means anything. */
enum {
    DELETING_SHARD = 0,
    SAVING_SHARDS = 16,
};

_Static_assert(UNMERGED == -1, "the SQL here turns an object's name into a row's number");

static int64_t name_to_number(int64_t name)
{
    return UNMERGED - name;
}

static void adjust_total(struct session *session, int64_t shard, int64_t bytes)
{
    sql_write(session,
              "INSERT INTO cached_small_totals VALUES ($1, $2)"
              " ON CONFLICT (shard) DO UPDATE SET bytes = cached_small_totals.bytes + $2",
              INTEGER(shard), INTEGER(bytes));
}

int64_t small_payload_insert(struct session *session, struct bytes bytes)
{
    const struct checksum sum = checksum_of(bytes);
    int64_t number =
        sql_insert(session, "INSERT INTO cached_small_payloads (checksum, bytes) VALUES ($1, $2)",
                   BYTES(BYTES_OF(sum)), BYTES(bytes));
    adjust_total(session, 1 + number % SAVING_SHARDS, (int64_t)bytes.size);
    return UNMERGED - number;
}

#define DELETE_ROW "DELETE FROM cached_small_payloads WHERE number = $1"

void small_payloads_delete(struct session *session, const struct locations *locations)
{
    int64_t bytes = 0;
    for (size_t index = 0; index < locations->count; index++) {
        const struct location *location = &locations->items[index];
        if (is_in_database(location->object)) {
            sql_write(session, DELETE_ROW, INTEGER(name_to_number(location->object)));
            bytes += location->size;
        }
    }
    if (bytes > 0)
        adjust_total(session, DELETING_SHARD, -bytes);
}

void small_block_delete(struct session *session, struct location_id upload)
{
    /* The lock keeps a finalize from taking the row meanwhile. */
    if (!sql_find(session, "SELECT small_block FROM cached_uploads WHERE id = $1 {for_update}",
                  BYTES(BYTES_OF(upload))))
        return;
    int64_t name = sql_integer(session, 0);
    if (is_in_database(name) &&
        sql_find(session, DELETE_ROW " RETURNING length(bytes)", INTEGER(name_to_number(name))))
        adjust_total(session, DELETING_SHARD, -sql_integer(session, 0));
}

struct small_search {
    struct location_id id;
    struct location *location;
    struct object object;
    struct buffer *bytes;
    bool is_found;
};

bool small_payload_copy(struct session *session, int column, int64_t size, struct buffer *copy)
{
    struct bytes bytes = sql_bytes(session, column + 1);
    buffer_clear(copy);
    buffer_append(copy, bytes.data, bytes.size);

    const struct checksum actual = checksum_of(buffer_bytes(copy));
    struct bytes saved = sql_bytes(session, column);
    return (int64_t)copy->size == size && saved.size == sizeof actual &&
           memcmp(saved.data, &actual, sizeof actual) == 0;
}

static enum status copy_checked(struct session *session, int column, int64_t size,
                                struct buffer *copy)
{
    if (small_payload_copy(session, column, size, copy))
        return STATUS_OK;
    return sql_fail(session, STATUS_DAMAGED, SMALL_PAYLOAD_IS_DAMAGED);
}

static enum status find_small_payload(struct session *session, void *context)
{
    struct small_search *search = context;
    search->is_found =
        sql_find(session,
                 "SELECT location.*, checksum, bytes FROM"
                 " (SELECT " LOCATION_COLUMNS " FROM cached_locations"
                 "  WHERE id = $1 AND object < -1 AND (reap_at IS NULL OR reap_at > 0)) AS location"
                 " LEFT JOIN cached_small_payloads AS small ON small.number = -1 - object",
                 BYTES(BYTES_OF(search->id)));
    if (!search->is_found)
        return STATUS_OK;
    *search->location = sql_location(session);
    return copy_checked(session, LOCATION_COLUMN_COUNT, search->location->size, search->bytes);
}

enum status catalog_find_small_payload(struct catalog *catalog, struct location_id id,
                                       struct location *location, struct buffer *bytes,
                                       struct error *error)
{
    struct small_search search = {.id = id, .location = location, .bytes = bytes};
    enum status status = catalog_read_for_download(catalog, find_small_payload, &search, error);
    if (status == STATUS_OK && !search.is_found)
        return fail(error, STATUS_ABSENT, "the payload is not in the database");
    return status;
}

static enum status read_small_payload(struct session *session, void *context)
{
    const struct small_search *search = context;
    if (!sql_find(session, "SELECT checksum, bytes FROM cached_small_payloads WHERE number = $1",
                  INTEGER(name_to_number(search->object.name))))
        return sql_fail(session, STATUS_ABSENT, "the payload's bytes are gone from the database");
    return copy_checked(session, 0, search->object.size, search->bytes);
}

enum status catalog_read_small_payload(struct catalog *catalog, struct object object,
                                       struct buffer *bytes, struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_READ, read_small_payload,
                       &(struct small_search){.object = object, .bytes = bytes}, error);
}

enum status catalog_small_payload_bytes(struct catalog *catalog, int64_t *bytes,
                                        struct error *error)
{
    const struct query query = {.sql = "SELECT sum(bytes) FROM cached_small_totals",
                                .set_count = 1};
    return catalog_run_query(catalog, WORK_READ, &query, bytes, error);
}
