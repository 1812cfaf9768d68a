#include "catalog/totals.h"

#include "catalog/driver/sql.h"

static enum status read_totals(struct session *session, void *context)
{
    struct totals *totals = context;
    sql_run_bare(session,
                 "SELECT * FROM"
                 " (SELECT sum(entries), sum(bytes) FROM cached_repositories) AS kept,"
                 " (SELECT count(*), sum(bytes) FROM cached_uploads) AS arriving,"
                 " (SELECT count(*) FROM cached_leases WHERE expires_at > {now}) AS leases,"
                 " (SELECT sum(size) FROM cached_locations WHERE reap_at >= 0) AS held,"
                 " (SELECT max(location) FROM cached_entries) AS newest");
    if (sql_next(session))
        *totals = (struct totals){sql_integer(session, 0), sql_integer(session, 1),
                                  sql_integer(session, 2), sql_integer(session, 3),
                                  sql_integer(session, 4), sql_integer(session, 5),
                                  sql_integer(session, 6)};
    return STATUS_OK;
}

enum status catalog_read_totals(struct catalog *catalog, struct totals *totals, struct error *error)
{
    return catalog_run(catalog, WORK_READ, read_totals, totals, error);
}
