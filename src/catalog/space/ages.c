#include "catalog/ages.h"

#include "catalog/driver/sql.h"

#include <sys/param.h>

/* Shorter ones are restarts and the clock's ordinary corrections. */
#define LEAST_GAP_MS (10 * MINUTE_MS)

/* Returns the time. Until the clock has been read once, the latest use of an entry stands in. */
static int64_t read_clock(struct session *session, int64_t witnessed_ms)
{
    sql_run_bare(session, "SELECT {now}, CASE WHEN clock_read_at > 0 THEN clock_read_at"
                          " ELSE (SELECT max(recency) FROM cached_accesses) END"
                          " FROM cached_installation {for_update}");
    if (!sql_next(session))
        return 0;
    int64_t now = sql_integer(session, 0);
    int64_t read_at = sql_integer(session, 1);

    if (now < read_at) {
        sql_write(session, "DELETE FROM cached_clock_gaps WHERE started_at >= $1", INTEGER(now));
        sql_write(session, "UPDATE cached_clock_gaps SET ended_at = $1 WHERE ended_at > $1",
                  INTEGER(now));
    } else if (read_at > 0 && now - (read_at + witnessed_ms) >= LEAST_GAP_MS) {
        sql_write(session, "INSERT INTO cached_clock_gaps VALUES ($1, $2)",
                  INTEGER(read_at + witnessed_ms), INTEGER(now));
    }
    sql_write(session, "UPDATE cached_installation SET clock_read_at = $1", INTEGER(now));
    return now;
}

static enum status find_age_cutoff(struct session *session, void *context)
{
    struct age_query *query = context;
    int64_t cutoff = read_clock(session, query->witnessed_ms) - query->age_ms;

    sql_run_bare(session,
                 "SELECT started_at, ended_at FROM cached_clock_gaps ORDER BY started_at DESC");
    while (sql_next(session))
        if (sql_integer(session, 1) > cutoff)
            cutoff -= sql_integer(session, 1) - sql_integer(session, 0);
    query->cutoff = MAX(cutoff, 1);
    return STATUS_OK;
}

enum status catalog_find_age_cutoff(struct catalog *catalog, struct age_query *query,
                                    struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, find_age_cutoff, query, error);
}
