#include "catalog/admin/journal_rows.h"

#include "base/memory.h"

#include <stdlib.h>

#define INSERT_REMOVAL \
    "INSERT INTO cached_removals (removed_at, reason, size, repository, key, version, scope)"

void removals_record(struct session *session, const int64_t *locations, size_t count,
                     enum removal_reason reason)
{
    /* A replaced entry has a successor, so it explains no miss. */
    if (reason == REMOVAL_REPLACED)
        return;
    struct value *arguments = reallocate(NULL, count * 2, sizeof *arguments);
    for (size_t index = 0; index < count; index++) {
        arguments[index * 2] = INTEGER(locations[index]);
        arguments[index * 2 + 1] = INTEGER(reason);
    }
    const struct query query = {
        INSERT_REMOVAL " SELECT {now}, $2, (SELECT size FROM cached_locations WHERE number = $1),"
                       " repository, key, version, scope FROM cached_entries WHERE location = $1",
        QUERY_EACH, arguments, 2, count};
    sql_start(session, &query);
    free(arguments);
}

void abandonment_record(struct session *session, struct location_id upload)
{
    sql_write(session,
              INSERT_REMOVAL " SELECT {now}, $2, bytes, repository, key, version, scope"
                             " FROM cached_uploads WHERE id = $1",
              BYTES(BYTES_OF(upload)), INTEGER(REMOVAL_ABANDONED));
}
