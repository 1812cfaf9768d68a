#include "catalog/outages.h"

#include "catalog/leases.h"
#include "catalog/rows.h"

enum status catalog_count_lapsing_readers(struct catalog *catalog, int64_t within_ms,
                                          int64_t *count, struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_READ, count, error,
        "SELECT count(*) FROM cached_leases WHERE kind <> $1 AND expires_at <= {now} + $2",
        INTEGER(LEASE_MERGE), INTEGER(within_ms));
}

/* A locked row is being renewed or deleted just now, and waiting for it could deadlock. */
static enum status discount_outage(struct session *session, void *context)
{
    const struct value outage_ms = INTEGER(*(const int64_t *)context);
    sql_write(session,
              "UPDATE cached_leases SET expires_at = {least}(expires_at + $1, {now} + $2)"
              " WHERE (location, id) IN (SELECT location, id FROM cached_leases"
              "  WHERE kind <> $3 AND expires_at < {now} + $2 {for_update} {skip_locked})",
              outage_ms, INTEGER(LEASE_MS), INTEGER(LEASE_MERGE));
    /* Without the inner condition, SQLite 3.40 would update a row twice. */
    sql_write(session,
              "UPDATE cached_uploads SET active_at = {least}(active_at + $1, {now})"
              " WHERE id IN (SELECT id FROM cached_uploads"
              "  WHERE active_at < {now} {for_update} {skip_locked})",
              outage_ms);
    return STATUS_OK;
}

enum status catalog_discount_outage(struct catalog *catalog, int64_t outage_ms, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, discount_outage, &outage_ms, error);
}
