#include "catalog/admin/journal_rows.h"

#define INSERT_REMOVAL \
    "INSERT INTO cached_removals (removed_at, reason, size, repository, key, version, scope)"

void removal_record(struct session *session, const struct victim *victim,
                    enum removal_reason reason)
{
    /* A replaced entry has a successor, so it explains no miss. */
    if (reason != REMOVAL_REPLACED)
        sql_write(session,
                  INSERT_REMOVAL " SELECT {now}, $2, $3, repository, key, version, scope"
                                 " FROM cached_entries WHERE location = $1",
                  INTEGER(victim->location), INTEGER(reason), INTEGER(victim->size));
}

void abandonment_record(struct session *session, struct location_id upload,
                        enum removal_reason reason)
{
    sql_write(session,
              INSERT_REMOVAL " SELECT {now}, CASE WHEN " STORE_FAILED_UPLOAD
                             " AND $2 IN ($3, $4) THEN $5 ELSE $2 END,"
                             "  bytes, repository, key, version, scope"
                             " FROM cached_uploads WHERE id = $1",
              BYTES(BYTES_OF(upload)), INTEGER(reason), INTEGER(REMOVAL_ABANDONED),
              INTEGER(REMOVAL_DROPPED_INCOMPLETE), INTEGER(REMOVAL_DROPPED_STORE_FAILED));
}
