/* What a copied entry keeps from its source: its times, its hits and whether it is dead.
 *
 * The other server's clock may be ahead. An access is never put in the future, where it would
 * shield the entry from eviction. The time of the save stays as it is, since it tells a later copy
 * that the entry is here. */
#include "catalog/history.h"

#include "catalog/finalize.h"
#include "catalog/rows.h"

/* The time that a statement takes as $2. */
#define NO_LATER_THAN_NOW "CASE WHEN $2 < {now} THEN $2 ELSE {now} END"

static void add_accesses(struct session *session, int64_t location,
                         const struct entry_history *history)
{
    sql_write(session,
              "UPDATE cached_accesses SET hits = {greatest}(hits, $3),"
              "  recency = {greatest}(recency, " NO_LATER_THAN_NOW "),"
              "  accessed_at = " NO_LATER_THAN_NOW ","
              "  died_at = CASE WHEN $4 > 0 THEN died_at ELSE 0 END"
              " WHERE location = $1 AND accessed_at < $2",
              INTEGER(location), INTEGER(history->accessed_at), INTEGER(history->hits),
              INTEGER(history->is_dead));
}

bool history_is_outdated(struct session *session, int64_t namesake,
                         const struct entry_history *history)
{
    return history &&
           sql_find(session, "SELECT 1 FROM cached_locations WHERE number = $1 AND created_at > $2",
                    INTEGER(namesake), INTEGER(history->created_at));
}

/* An entry that is copied again, only to put it in order, may have been used here meanwhile. */
static void inherit_accesses(struct session *session, const struct new_entry *entry)
{
    if (entry->replaced &&
        sql_find(session,
                 "SELECT accessed_at, hits FROM cached_accesses WHERE location = $1"
                 " AND (SELECT created_at FROM cached_locations WHERE number = $1) = $2",
                 INTEGER(entry->replaced), INTEGER(entry->history->created_at)))
        add_accesses(session, entry->number,
                     &(struct entry_history){.accessed_at = sql_integer(session, 0),
                                             .hits = sql_integer(session, 1)});
}

void history_write(struct session *session, const struct new_entry *entry)
{
    const struct entry_history *history = entry->history;
    const struct value location = INTEGER(entry->number);
    const struct value created_at = INTEGER(history->created_at);

    sql_write(session, "UPDATE cached_locations SET created_at = $2 WHERE number = $1", location,
              created_at);
    sql_write(session, "UPDATE cached_entries SET started_at = $2, gzip = $3 WHERE location = $1",
              location, created_at, INTEGER(history->is_gzip));
    sql_write(session,
              "UPDATE cached_accesses SET recency = " NO_LATER_THAN_NOW ","
              "  died_at = {now} * $3, dead_size = $4 WHERE location = $1",
              location, created_at, INTEGER(history->is_dead),
              INTEGER(history->is_dead ? entry->payload->size : 0));
    add_accesses(session, entry->number, history);
    inherit_accesses(session, entry);
    /* Filters need the repository's name, and rules its owner, before any of its jobs calls. */
    sql_write(session,
              "INSERT INTO cached_callers (id, name, seen_at, refusal, owner)"
              " SELECT repository, repository_name, 0, '', $2 FROM cached_entries"
              " WHERE location = $1 ON CONFLICT DO NOTHING",
              location, TEXT(history->owner));
}

struct update {
    int64_t location;
    const struct entry_history *history;
};

static enum status update_history(struct session *session, void *context)
{
    const struct update *update = context;
    add_accesses(session, update->location, update->history);
    return STATUS_OK;
}

enum status catalog_update_history(struct catalog *catalog, int64_t location,
                                   const struct entry_history *history, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, update_history, &(struct update){location, history},
                       error);
}

enum status catalog_last_save_time(struct catalog *catalog, const struct entry_name *name,
                                   int64_t *created_at, struct error *error)
{
    const struct partition partition = partition_of(name->repository, name->scope, name->version);
    return catalog_run_statement(
        catalog, WORK_READ, created_at, error,
        "SELECT (SELECT created_at FROM cached_locations WHERE number = location)"
        " FROM cached_entries WHERE shelf >= $1 AND shelf <= $1 AND length(shelf) > 0"
        " ORDER BY shelf DESC, location DESC LIMIT 1",
        BYTES(BYTES_OF(partition)));
}
