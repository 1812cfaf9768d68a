#include "catalog/location_history.h"

#include "catalog/rows.h"

static enum status read_history(struct session *session, void *context)
{
    struct location_history *history = context;
    const struct location_id id = history->location.id;
    if (!sql_find(session,
                  "SELECT " LOCATION_COLUMNS ", part_count, merge_started_at, merged_at,"
                  "  parts_deleted_at,"
                  "  (SELECT accessed_at FROM cached_accesses WHERE location = number),"
                  "  CASE WHEN " LIVE_LEASE_ON(
                      "number", "NOT " MERGE_LEASE) " THEN 1 ELSE 0 END"
                                                    " FROM cached_locations WHERE id = $1",
                  BYTES(BYTES_OF(id))))
        return sql_fail(session, STATUS_ABSENT, "there is no such Storage Location");
    int column = LOCATION_COLUMN_COUNT;
    history->location = sql_location(session);
    history->part_count = sql_integer(session, column++);
    history->merge_started_at = sql_integer(session, column++);
    history->merged_at = sql_integer(session, column++);
    history->parts_deleted_at = sql_integer(session, column++);
    history->accessed_at = sql_integer(session, column++);
    history->has_reader = sql_integer(session, column) != 0;
    return STATUS_OK;
}

enum status catalog_location_history(struct catalog *catalog, struct location_id id,
                                     struct location_history *history, struct error *error)
{
    history->location.id = id;
    return catalog_run(catalog, WORK_READ, read_history, history, error);
}

enum status catalog_end_hold(struct catalog *catalog, int64_t number, struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_WRITE, NULL, error,
        "UPDATE cached_locations SET reap_at = 0 WHERE number = $1 AND reap_at > 0",
        INTEGER(number));
}
