/* What verifying payloads needs: their order, the background pass's place, and new checksums. */
#include "catalog/checksums.h"
#include "catalog/leases.h"
#include "catalog/rows.h"

struct location_search {
    int64_t number;
    struct location *location;
};

static enum status find_next(struct session *session, void *context)
{
    const struct location_search *search = context;
    if (!sql_find(session,
                  "SELECT " LOCATION_COLUMNS " FROM cached_locations WHERE number ="
                  " (SELECT min(location) FROM cached_entries WHERE location >= $1)",
                  INTEGER(search->number)))
        return sql_fail(session, STATUS_ABSENT, "there is no later entry");
    *search->location = sql_location(session);
    return STATUS_OK;
}

enum status catalog_next_location(struct catalog *catalog, int64_t number,
                                  struct location *location, struct error *error)
{
    return catalog_run(catalog, WORK_READ, find_next, &(struct location_search){number, location},
                       error);
}

enum status catalog_count_checksummed_bytes(struct catalog *catalog, int64_t location,
                                            int64_t *bytes, struct error *error)
{
    return catalog_run_statement(catalog, WORK_READ, bytes, error,
                                 "SELECT sum(size) FROM cached_checksums WHERE location = $1",
                                 INTEGER(location));
}

enum status catalog_add_checksums(struct catalog *catalog, int64_t location,
                                  const struct checksum_run *run, struct error *error)
{
    return catalog_run_statement(catalog, WORK_WRITE, NULL, error,
                                 "INSERT INTO cached_checksums SELECT number, $2, $3, $4"
                                 " FROM cached_locations WHERE number = $1 {for_share}"
                                 " ON CONFLICT DO NOTHING",
                                 INTEGER(location), INTEGER(run->position), INTEGER(run->size),
                                 BYTES(checksum_run_sums(run)));
}

/* Between passes, verify_location is 0. $1 is the rest between them. */
#define IS_DUE "verify_at + CASE WHEN verify_location = 0 THEN $1 ELSE 0 END <= {now}"

struct turn {
    int64_t rest_ms;
    struct verify_cursor *cursor;
};

static enum status take_turn(struct session *session, void *context)
{
    const struct turn *turn = context;
    if (!sql_find(session,
                  "UPDATE cached_installation SET verify_at = {now} + $2,"
                  " verify_location = {greatest}(verify_location, 1)"
                  " WHERE " IS_DUE " RETURNING verify_location, verify_position",
                  INTEGER(turn->rest_ms), INTEGER(LEASE_MS)))
        return sql_fail(session, STATUS_ABSENT, "another replica has the turn");
    *turn->cursor = (struct verify_cursor){sql_integer(session, 0), sql_integer(session, 1)};
    return STATUS_OK;
}

enum status catalog_begin_verifying(struct catalog *catalog, int64_t rest_ms,
                                    struct verify_cursor *cursor, struct error *error)
{
    /* Mostly it is not due, and a read finds that out without holding up any writer. */
    int64_t due = 0;
    enum status status = catalog_run_statement(
        catalog, WORK_READ, &due, error, "SELECT count(*) FROM cached_installation WHERE " IS_DUE,
        INTEGER(rest_ms));
    if (status != STATUS_OK)
        return status;
    if (due == 0)
        return fail(error, STATUS_ABSENT, "the pass is not due");
    return catalog_run(catalog, WORK_WRITE, take_turn, &(struct turn){rest_ms, cursor}, error);
}

enum status catalog_pause_verifying(struct catalog *catalog, const struct verify_cursor *cursor,
                                    int64_t pause_ms, struct error *error)
{
    const struct verify_cursor next = cursor ? *cursor : (struct verify_cursor){0};
    return catalog_run_statement(catalog, WORK_WRITE, NULL, error,
                                 "UPDATE cached_installation SET verify_location = $1,"
                                 " verify_position = $2, verify_at = {now} + $3",
                                 INTEGER(next.location), INTEGER(next.position), INTEGER(pause_ms));
}
