#include "catalog/key_history.h"

#include "catalog/admin/journal_rows.h"
#include "catalog/partition.h"

_Static_assert(REMOVAL_DROPPED_STORE_FAILED == 31, "the SQL below names this reason");

/* Every statement takes a repository as $1, and a range of keys as $2 and $3. */
#define IN_RANGE " key >= $2 AND key < $3 "
#define STRETCH " LIMIT 64"

#define SELECT_ENTRIES(condition)                                                      \
    "SELECT 0, 0, number, created_at, size, job, key, version, scope, started_at"      \
    " FROM (SELECT location, job, key, version, scope, started_at FROM cached_entries" \
    "  WHERE repository = $1 AND " condition ") AS entry CROSS JOIN cached_locations"  \
    " WHERE number = location"

// clang-format off
static const char key_history_sql[] =
    SELECT_ENTRIES(IN_RANGE "ORDER BY key" STRETCH)
    " UNION ALL SELECT 1, CASE WHEN " STORE_FAILED_UPLOAD " THEN 31 ELSE 0 END, 0, active_at,"
    "   bytes, job, key, version, scope, started_at"
    "  FROM (SELECT * FROM cached_uploads"
    "   WHERE repository = $1 AND" IN_RANGE "ORDER BY key" STRETCH ") AS upload"
    " UNION ALL SELECT 2, reason, 0, removed_at, size, NULL, key, version, scope, 0"
    "  FROM (SELECT * FROM cached_removals"
    "   WHERE repository = $1 AND" IN_RANGE "ORDER BY key, number DESC" STRETCH ") AS removal";

static const char neighbours_sql[] =
    SELECT_ENTRIES("key < $2 ORDER BY key DESC LIMIT 1") " UNION ALL "
    SELECT_ENTRIES("key >= $3 ORDER BY key LIMIT 1");

#define LEAST_KEY_IN(table) \
    "(SELECT key FROM " table " WHERE repository = id AND" IN_RANGE "ORDER BY key LIMIT 1)"

static const char holders_sql[] =
    "SELECT repository, (SELECT name FROM cached_callers WHERE id = repository) FROM ("
    "  SELECT id AS repository, " LEAST_KEY_IN("cached_entries") " AS key FROM cached_repositories"
    "  UNION ALL SELECT id, " LEAST_KEY_IN("cached_removals") " FROM cached_callers"
    "  UNION ALL SELECT repository, key FROM cached_uploads WHERE" IN_RANGE ") AS found"
    " WHERE CASE WHEN $1 = '' THEN key IS NOT NULL"
    "  ELSE " REPOSITORY_IS_CALLED("repository", "$1") " END"
    " GROUP BY repository"
    " ORDER BY max(CASE WHEN key = $2 THEN 2 WHEN key IS NULL THEN 0 ELSE 1 END) DESC, repository";
// clang-format on

struct key_query {
    const char *sql;
    struct key_history_search search;
    void (*read)(struct session *session, const struct key_history_search *search);
};

static enum status run_key_query(struct session *session, void *context)
{
    const struct key_query *query = context;
    const struct key_history_search *search = &query->search;
    char space[KEY_MAX_BYTES + 2];
    struct buffer end = buffer_over(space, sizeof space);

    key_range_end(search->key, &end);
    sql_run(session, query->sql, TEXT(search->repository), BYTES(bytes_of_text(search->key)),
            BYTES(buffer_bytes(&end)));
    query->read(session, search);
    return STATUS_OK;
}

static void read_key_history(struct session *session, const struct key_history_search *search)
{
    for (struct key_record record; sql_next(session);) {
        record.kind = sql_integer(session, 0);
        record.reason = sql_integer(session, 1);
        record.entry = sql_integer(session, 2);
        record.at = sql_integer(session, 3);
        record.size = sql_integer(session, 4);
        struct bytes job = sql_bytes(session, 5);
        record.job =
            job.size == sizeof record.job ? *(const struct job_id *)job.data : (struct job_id){0};
        sql_text(session, 6, record.key, sizeof record.key);
        sql_text(session, 7, record.version, sizeof record.version);
        sql_text(session, 8, record.scope, sizeof record.scope);
        record.started_at = sql_integer(session, 9);
        search->visit(search->context, &record);
    }
}

enum status catalog_visit_key_history(struct catalog *catalog,
                                      const struct key_history_search *search, struct error *error)
{
    return catalog_run(catalog, WORK_READ, run_key_query,
                       &(struct key_query){key_history_sql, *search, read_key_history}, error);
}

enum status catalog_visit_neighbours(struct catalog *catalog,
                                     const struct key_history_search *search, struct error *error)
{
    return catalog_run(catalog, WORK_READ, run_key_query,
                       &(struct key_query){neighbours_sql, *search, read_key_history}, error);
}

static void read_holders(struct session *session, const struct key_history_search *search)
{
    struct key_holders *holders = search->context;
    for (holders->count = 0; holders->count < KEY_HOLDERS_SHOWN && sql_next(session);) {
        struct key_holder *holder = &holders->items[holders->count++];
        sql_text(session, 0, holder->id, sizeof holder->id);
        sql_text(session, 1, holder->name, sizeof holder->name);
    }
}

enum status catalog_find_key_holders(struct catalog *catalog, const char *key, const char *called,
                                     struct key_holders *holders, struct error *error)
{
    const struct key_history_search search = {or_empty(called), key, NULL, holders};
    return catalog_run(catalog, WORK_READ, run_key_query,
                       &(struct key_query){holders_sql, search, read_holders}, error);
}
