#include "catalog/journal.h"

#include "catalog/admin/journal_rows.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    TRIMMED_AT_ONCE = 2000,
    DOWNLOADS_PER_STATEMENT = 4096,
};

void list_pack(struct packed_list *list, const char *const *items, size_t count)
{
    char *end = list->bytes;
    const char *last = list->bytes + sizeof list->bytes - 1;
    for (size_t index = 0; index < count && strlen(items[index]) < (size_t)(last - end); index++)
        end = stpcpy(end, items[index]) + 1;
    *end = '\0';
}

size_t list_unpack(const struct packed_list *list, const char **items, size_t capacity)
{
    const char *end = list->bytes + sizeof list->bytes;
    size_t count = 0;
    for (const char *item = list->bytes; item < end && *item && count < capacity;
         item += strlen(item) + 1)
        items[count++] = item;
    return count;
}

static struct value list_value(const struct packed_list *list)
{
    size_t size = 0;
    while (list->bytes[size])
        size += strlen(list->bytes + size) + 1;
    return BYTES(((struct bytes){list->bytes, size}));
}

/* Times are sent as ages, so that those stored are all by the database's clock. */
static struct value age_of(const struct session *session, int64_t time)
{
    return INTEGER(clock_now(session->driver->runtime->clock) - time);
}

static void write_lookup(struct session *session, const struct recorded_lookup *lookup)
{
    sql_write(session,
              "INSERT INTO cached_lookups (asked_at, outcome, repository, key, version, keys,"
              "  scopes, run, workflow, client, summary, removal)"
              " VALUES ({now} - $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
              age_of(session, lookup->asked_at), INTEGER(lookup->outcome), TEXT(lookup->repository),
              BYTES(bytes_of_text(lookup->keys.bytes)), TEXT(lookup->version),
              list_value(&lookup->keys), list_value(&lookup->scopes), TEXT(lookup->run),
              TEXT(lookup->workflow), TEXT(lookup->client), TEXT(lookup->summary),
              INTEGER(lookup->removal));
}

/* A token that knows only the id does not erase the name. */
static void write_caller(struct session *session, const struct caller *caller)
{
    sql_write(session,
              "INSERT INTO cached_callers (id, name, seen_at, refusal, owner)"
              " VALUES ($1, $2, {now} - $3, $4, $5)"
              " ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, refusal = $4,"
              "  owner = CASE WHEN $5 = '' THEN cached_callers.owner ELSE $5 END,"
              "  name = CASE WHEN $2 IN ('', $1) OR $2 LIKE '%" UNVERIFIED_MARK "'"
              "   AND cached_callers.name NOT IN ('', $1)"
              "   AND cached_callers.name NOT LIKE '%" UNVERIFIED_MARK "'"
              "  THEN cached_callers.name ELSE $2 END",
              TEXT(caller->id), TEXT(caller->name), age_of(session, caller->seen_at),
              TEXT(caller->refusal), TEXT(caller->owner));
}

static bool share_bound(const struct recorded_lookup *one, const struct recorded_lookup *other)
{
    return strcmp(one->repository, other->repository) == 0 &&
           is_tool_version(one->version) == is_tool_version(other->version);
}

#define SHARES_BOUND "repository = $1 AND CAST(" IS_OF_BUILD_TOOL " AS INTEGER) = $3"

/* So that a busy repository does not push the others' lookups out. */
static void trim_repositories(struct session *session, const struct journal_page *page)
{
    for (size_t index = 0; index < page->lookup_count; index++) {
        const struct recorded_lookup *lookup = page->lookups[index];
        bool is_tool = is_tool_version(lookup->version);
        int64_t kept = is_tool ? TOOL_LOOKUPS_KEPT_PER_REPOSITORY : LOOKUPS_KEPT_PER_REPOSITORY;
        size_t first = 0;
        while (!share_bound(page->lookups[first], lookup))
            first++;
        if (first == index)
            sql_run(session,
                    "DELETE FROM cached_lookups WHERE " SHARES_BOUND " AND number <="
                    " (SELECT number FROM cached_lookups WHERE " SHARES_BOUND
                    "  ORDER BY number DESC LIMIT 1 OFFSET $2)",
                    TEXT(lookup->repository), INTEGER(kept), INTEGER(is_tool));
    }
}

#define ADD_TO_KEPT_TOTALS                                                                     \
    " DO UPDATE SET hits = kept.hits + excluded.hits, misses = kept.misses + excluded.misses," \
    "  saves = kept.saves + excluded.saves,"                                                   \
    "  uploaded_bytes = kept.uploaded_bytes + excluded.uploaded_bytes,"                        \
    "  downloaded_bytes = kept.downloaded_bytes + excluded.downloaded_bytes"
#define TOTALS_ARGUMENTS(totals)                                                 \
    INTEGER((totals)[TOTAL_HITS]), INTEGER((totals)[TOTAL_MISSES]),              \
        INTEGER((totals)[TOTAL_SAVES]), INTEGER((totals)[TOTAL_UPLOADED_BYTES]), \
        INTEGER((totals)[TOTAL_DOWNLOADED_BYTES])

static void write_repository_activity(struct session *session,
                                      const struct repository_activity *counted)
{
    sql_write(session,
              "INSERT INTO cached_hours AS kept VALUES ({now} / 3600000, $1, $2, $3, $4, $5, $6)"
              " ON CONFLICT (hour_number, repository)" ADD_TO_KEPT_TOTALS,
              TEXT(counted->repository), TOTALS_ARGUMENTS(counted->totals));
}

/* Many in a statement, since there may be thousands. A removed entry counts for no repository. */
static void write_downloads(struct session *session, const struct sent_bytes *downloads,
                            size_t count)
{
    struct buffer sql = buffer_with_limit(SIZE_MAX);
    buffer_append_text(
        &sql,
        "INSERT INTO cached_hours AS kept"
        " SELECT {now} / 3600000, repository, 0, 0, 0, 0, sum(bytes) FROM (SELECT column2 AS bytes,"
        "  (SELECT repository FROM cached_entries WHERE location = column1) AS repository"
        "  FROM (VALUES");
    for (size_t index = 0; index < count; index++)
        buffer_format(&sql, "%s(%" PRId64 ",%" PRId64 ")", index > 0 ? "," : "",
                      downloads[index].location, downloads[index].bytes);
    buffer_append_text(&sql, ") AS sent) AS owned WHERE repository IS NOT NULL GROUP BY repository"
                             " ON CONFLICT (hour_number, repository)" ADD_TO_KEPT_TOTALS);
    sql_start(session,
              &(struct query){.sql = buffer_text(&sql), .mode = QUERY_UNPREPARED, .set_count = 1});
    buffer_free(&sql);
}

static enum status write_page(struct session *session, void *context)
{
    const struct journal_page *page = context;

    /* First, since the minute's row is also the lock that makes replicas write in turn. */
    sql_run(session,
            "INSERT INTO cached_minutes AS kept VALUES ({now} / 60000, $1, $2, $3, $4, $5)"
            " ON CONFLICT (minute)" ADD_TO_KEPT_TOTALS,
            TOTALS_ARGUMENTS(page->totals));
    for (size_t index = 0; index < page->repository_count; index++)
        write_repository_activity(session, &page->repositories[index]);
    for (size_t done = 0; done < page->download_count; done += DOWNLOADS_PER_STATEMENT)
        write_downloads(session, page->downloads + done,
                        MIN(page->download_count - done, DOWNLOADS_PER_STATEMENT));
    for (size_t index = 0; index < page->caller_count; index++)
        write_caller(session, &page->callers[index]);
    for (size_t index = 0; index < page->lookup_count; index++)
        write_lookup(session, page->lookups[index]);
    trim_repositories(session, page);
    return STATUS_OK;
}

enum status catalog_write_journal(struct catalog *catalog, const struct journal_page *page,
                                  struct error *error)
{
    return catalog_run(catalog, WORK_WRITE, write_page, (void *)page, error);
}

#define NEWEST_SURPLUS(table, condition) \
    "SELECT number FROM " table " WHERE " condition " ORDER BY number DESC LIMIT 1 OFFSET $1"
#define DELETE_THROUGH(table, condition)                                                     \
    "DELETE FROM " table " WHERE number IN (SELECT number FROM " table " WHERE number <= $1" \
    " AND " condition " ORDER BY number LIMIT $2)"
#define TRIMMING_SQL(table, condition) \
    NEWEST_SURPLUS(table, condition), DELETE_THROUGH(table, condition)
#define HOLDS_NOTHING "id NOT IN (SELECT id FROM cached_repositories WHERE entries > 0)"

static const struct {
    const char *find_sql;
    const char *delete_sql;
    int64_t rows_kept;
} bounded_tables[] = {
    {TRIMMING_SQL("cached_lookups", "NOT " IS_OF_BUILD_TOOL), LOOKUPS_KEPT},
    {TRIMMING_SQL("cached_lookups", IS_OF_BUILD_TOOL), TOOL_LOOKUPS_KEPT},
    {TRIMMING_SQL("cached_removals", "NOT " IS_OF_BUILD_TOOL), REMOVALS_KEPT},
    {TRIMMING_SQL("cached_removals", IS_OF_BUILD_TOOL), TOOL_REMOVALS_KEPT},
    {TRIMMING_SQL("cached_job_totals", "TRUE"), JOB_TOTALS_KEPT},
    {TRIMMING_SQL("cached_job_misses", "TRUE"), JOB_MISSES_KEPT},
};

struct trimming {
    int64_t last_surplus[COUNT_OF(bounded_tables)];
    int64_t deleted;
};

/* A read of its own, so that no save waits for the counting. */
static enum status find_surplus(struct session *session, void *context)
{
    struct trimming *trimming = context;
    for (size_t index = 0; index < COUNT_OF(bounded_tables); index++)
        if (sql_find(session, bounded_tables[index].find_sql,
                     INTEGER(bounded_tables[index].rows_kept)))
            trimming->last_surplus[index] = sql_integer(session, 0);
    return STATUS_OK;
}

static enum status delete_surplus(struct session *session, void *context)
{
    struct trimming *trimming = context;
    int64_t deleted =
        sql_run(session, "DELETE FROM cached_minutes WHERE minute < ({now} - $1) / 60000",
                INTEGER(MINUTES_KEPT_DAYS * DAY_MS));
    deleted +=
        sql_run(session, "DELETE FROM cached_hours WHERE hour_number < ({now} - $1) / 3600000",
                INTEGER(MINUTES_KEPT_DAYS * DAY_MS));
    deleted +=
        sql_run(session,
                "DELETE FROM cached_callers WHERE " HOLDS_NOTHING " AND (seen_at < {now} - $1"
                " OR refusal <> '' AND id NOT IN (SELECT id FROM cached_callers"
                "  WHERE refusal <> '' ORDER BY seen_at DESC LIMIT $2))",
                INTEGER(CALLERS_KEPT_DAYS * DAY_MS), INTEGER(REFUSED_CALLERS_KEPT));
    sql_run_bare(session,
                 "DELETE FROM cached_registrations WHERE holders = 0 OR expires_at <= {now}");
    for (size_t index = 0; index < COUNT_OF(bounded_tables); index++)
        deleted += sql_run(session, bounded_tables[index].delete_sql,
                           INTEGER(trimming->last_surplus[index]), INTEGER(TRIMMED_AT_ONCE));
    trimming->deleted = deleted;
    return STATUS_OK;
}

enum status catalog_trim_journal(struct catalog *catalog, int64_t *deleted, struct error *error)
{
    struct trimming trimming = {0};
    enum status status = catalog_run(catalog, WORK_READ, find_surplus, &trimming, error);
    if (status == STATUS_OK)
        status = catalog_run(catalog, WORK_WRITE, delete_surplus, &trimming, error);
    *deleted = trimming.deleted;
    return status;
}
