/* An entry is dead while its row in cached_accesses has a `died_at`. Recording a later access
 * clears that, and so does the entry's removal.
 *
 * A restore is recorded up to a second late, and perhaps by another replica than the one that takes
 * the job's save. So each of the two looks for the other, and the later one marks the entry. */
#include "catalog/dead_entries.h"

#include "base/buildkit.h"
#include "base/text.h"
#include "base/tools.h"
#include "catalog/rows.h"

/* No job's token lasts longer. */
#define RESTORE_KEPT_MS DAY_MS

enum {
    /* How many of a partition's newest entries are searched for a save that came first. */
    RECENT_SAVES = 64
};

/* Takes a condition on `location`. It spares entries that were hit after that time, or removed. */
#define MARK_DEAD(time, condition)                                              \
    "UPDATE cached_accesses SET died_at = " time ","                            \
    "  dead_size = (SELECT size FROM cached_locations WHERE number = location)" \
    " WHERE " condition " AND accessed_at <= " time                             \
    "  AND (SELECT reap_at FROM cached_locations WHERE number = location) IS NULL"

#define OF_NEW_ENTRY(column) "(SELECT " column " FROM cached_entries WHERE location = $1)"

/* An index's key is "index-NAME#NUMBER", and BuildKit reads only the newest of each name. */
static void supersede_buildkit_indexes(struct session *session, int64_t location)
{
    char key[KEY_MAX_BYTES + 1];
    if (!sql_find(session, "SELECT key FROM cached_entries WHERE location = $1", INTEGER(location)))
        return;
    sql_text(session, 0, key, sizeof key);
    char *mark = strrchr(key, '#');
    if (!mark || !text_after(key, "index-"))
        return;
    mark[1] = '\0';

    char space[KEY_MAX_BYTES + 2];
    struct buffer end = buffer_over(space, sizeof space);
    key_range_end(key, &end);
    sql_run(session,
            MARK_DEAD("{now}", "location IN (SELECT location FROM cached_entries"
                               "  WHERE shelf = " OF_NEW_ENTRY("shelf") //
                      "  AND key >= $2 AND key < $3) AND location <> $1 AND died_at = 0"),
            INTEGER(location), BYTES(bytes_of_text(key)), BYTES(buffer_bytes(&end)));
}

void dead_entries_note_save(struct session *session, int64_t location, const char *version)
{
    if (is_buildkit_version(version))
        supersede_buildkit_indexes(session, location);
    else if (!is_tool_version(version))
        sql_write(session,
                  MARK_DEAD("{now}", "location = (SELECT location FROM cached_restores"
                                     "  WHERE job = " OF_NEW_ENTRY("job") //
                            "  AND shelf = " OF_NEW_ENTRY("shelf") ")"),
                  INTEGER(location));
    sql_write(session,
              MARK_DEAD("{now}", "location = (SELECT CAST($1 AS BIGINT) FROM cached_ended_refs"
                                 "  WHERE repository = " OF_NEW_ENTRY("repository") //
                        "  AND scope = " OF_NEW_ENTRY("scope") " AND ended_at > {now} - $2)"),
              INTEGER(location), INTEGER(ENDED_REF_MS));
}

static void record_restore(struct session *session, const struct restore *restore)
{
    const struct value job = BYTES(BYTES_OF(restore->job));
    const struct value partition = BYTES(BYTES_OF(restore->partition));
    const struct value location = INTEGER(restore->location);

    sql_write(session,
              "INSERT INTO cached_restores VALUES ($1, $2, $3, {now}) ON CONFLICT (job, shelf)"
              " DO UPDATE SET location = $3, restored_at = {now}",
              job, partition, location);
    if (sql_find(session,
                 "SELECT (SELECT created_at FROM cached_locations WHERE number = location)"
                 " FROM (SELECT location, job FROM cached_entries WHERE shelf >= $2 AND shelf <= $2"
                 "  AND length(shelf) > 0 ORDER BY shelf DESC, location DESC LIMIT $4) AS newest"
                 " WHERE job = $1 AND location > $3 LIMIT 1",
                 job, partition, location, INTEGER(RECENT_SAVES)))
        sql_write(session, MARK_DEAD("$2", "location = $1"), location,
                  INTEGER(sql_integer(session, 0)));
}

struct restore_list {
    const struct restore *items;
    size_t count;
};

static enum status record_restores(struct session *session, void *context)
{
    const struct restore_list *list = context;
    for (size_t index = 0; index < list->count; index++)
        record_restore(session, &list->items[index]);
    sql_write(session, "DELETE FROM cached_restores WHERE restored_at < {now} - $1",
              INTEGER(RESTORE_KEPT_MS));
    return STATUS_OK;
}

enum status catalog_record_restores(struct catalog *catalog, const struct restore *restores,
                                    size_t count, struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, record_restores,
                       &(struct restore_list){restores, count}, error);
}

enum status catalog_end_ref(struct catalog *catalog, const char *repository, const char *scope,
                            struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_WRITE, NULL, error,
        "INSERT INTO cached_ended_refs VALUES ($1, $2, {now}, 0) ON CONFLICT (repository, scope)"
        " DO UPDATE SET ended_at = {now}, marked_through = 0",
        TEXT(repository), TEXT(scope));
}

enum status catalog_reopen_ref(struct catalog *catalog, const char *repository, const char *scope,
                               struct error *error)
{
    return catalog_run_statement(
        catalog, WORK_WRITE, NULL, error,
        "DELETE FROM cached_ended_refs WHERE repository = $1 AND scope = $2", TEXT(repository),
        TEXT(scope));
}

struct ended_ref {
    char repository[REPOSITORY_MAX_BYTES + 1];
    char scope[SCOPE_MAX_BYTES + 1];
    int64_t marked_through;
    int64_t ended_at;
};

#define UNMARKED_REFS " FROM cached_ended_refs WHERE marked_through IS NOT NULL"

/* The ref that ended last comes first, so that a huge one holds up no later one. */
static bool lock_ended_ref(struct session *session, struct ended_ref *ref)
{
    sql_run_bare(session, "SELECT repository, scope, marked_through, ended_at" UNMARKED_REFS
                          " ORDER BY ended_at DESC LIMIT 1 {for_update}");
    if (!sql_next(session))
        return false;
    sql_text(session, 0, ref->repository, sizeof ref->repository);
    sql_text(session, 1, ref->scope, sizeof ref->scope);
    ref->marked_through = sql_integer(session, 2);
    ref->ended_at = sql_integer(session, 3);
    return true;
}

#define UNMARKED_OF_SCOPE \
    "SELECT location FROM cached_entries WHERE scope {bytewise} = $1 AND length(scope) > 0 AND location > $2"

/* Walks a stretch of the entries on refs of that name, in all repositories. The || keeps a planner
 * off the index of the repository's entries, which may be very many more. */
static enum status mark_ended_ref(struct session *session, void *context)
{
    int64_t *marked = context;
    struct ended_ref ref;
    *marked = 0;
    if (!lock_ended_ref(session, &ref))
        return STATUS_OK;
    const struct value repository = TEXT(ref.repository);
    const struct value scope = TEXT(ref.scope);
    const struct value start = INTEGER(ref.marked_through);

    bool has_more = sql_find(session, UNMARKED_OF_SCOPE " ORDER BY location LIMIT 1 OFFSET $3",
                             scope, start, INTEGER(ENDED_REF_STRETCH));
    const struct value end = INTEGER(has_more ? sql_integer(session, 0) : INT64_MAX);

    *marked = sql_run(session,
                      MARK_DEAD("$5", "location IN (" UNMARKED_OF_SCOPE
                                      " AND location <= $3 AND repository || '' = $4)"),
                      scope, start, end, repository, INTEGER(ref.ended_at));
    sql_run(session,
            "UPDATE cached_ended_refs SET marked_through = nullif($3, $4)"
            " WHERE repository = $1 AND scope = $2",
            repository, scope, end, INTEGER(INT64_MAX));
    sql_write(
        session,
        "DELETE FROM cached_ended_refs WHERE marked_through IS NULL AND ended_at < {now} - $1",
        INTEGER(ENDED_REF_MS));
    return STATUS_OK;
}

enum status catalog_mark_ended_ref(struct catalog *catalog, int64_t *marked, struct error *error)
{
    /* There is nearly always none, which a read can tell. */
    int64_t waiting = 0;
    enum status status = catalog_run_query(
        catalog, WORK_READ, &(struct query){.sql = "SELECT count(*)" UNMARKED_REFS, .set_count = 1},
        &waiting, error);
    if (status != STATUS_OK)
        return status;
    if (waiting == 0)
        return fail(error, STATUS_ABSENT, "no ended ref has entries left to mark");
    return catalog_run(catalog, WORK_WRITE, mark_ended_ref, marked, error);
}

static enum status total_dead(struct session *session, void *context)
{
    struct entry_totals *totals = context;
    sql_run_bare(session, "SELECT count(*), sum(dead_size) FROM cached_accesses WHERE died_at > 0");
    if (sql_next(session))
        *totals = (struct entry_totals){sql_integer(session, 0), sql_integer(session, 1)};
    return STATUS_OK;
}

enum status catalog_total_dead(struct catalog *catalog, struct entry_totals *totals,
                               struct error *error)
{
    return catalog_run(catalog, WORK_READ, total_dead, totals, error);
}
