/* The journal's tables are bounded, so any of these may read the whole of one. */
#include "catalog/reports.h"

#include "catalog/admin/journal_rows.h"

#define NAME_OF_REPOSITORY "(SELECT name FROM cached_callers WHERE id = repository)"
#define OF_REPOSITORY_AND_KEY \
    "($2 = '' OR " REPOSITORY_IS_CALLED("repository", "$2") ") AND (length($3) = 0 OR key = $3)"

#define AND_IS_WITHIN(column, set) " AND (" set " = '*' OR " IS_IN_SET(column, set) ")"

static struct value within(const struct report_query *order)
{
    return TEXT(order->within ? order->within : "*");
}

static void select_lookups(struct session *session, const struct report_query *order)
{
    sql_run(session,
            "SELECT asked_at, outcome, keys, scopes, version, repository, " NAME_OF_REPOSITORY ","
            "  run, workflow, client, summary, removal"
            " FROM cached_lookups WHERE " OF_REPOSITORY_AND_KEY " AND ($4 = '' OR run = $4)"
            "  AND ($5 >> CAST(outcome AS INTEGER)) & 1 = 1"
            "  AND ($8 = '' OR " IS_OF_TOOL("$8") ")" AND_IS_WITHIN(
                "repository", "$7") " ORDER BY number DESC LIMIT $1 OFFSET $6",
            INTEGER(order->limit), TEXT(or_empty(order->repository)),
            BYTES(bytes_of_text(or_empty(order->key))), TEXT(or_empty(order->run)),
            INTEGER(order->outcomes ? order->outcomes : OUTCOME_BIT(OUTCOME_COUNT) - 1),
            INTEGER(order->skipped), within(order), TEXT(or_empty(order->tool)));
}

static void read_lookup(struct session *session, void *row)
{
    struct recorded_lookup *lookup = row;
    lookup->asked_at = sql_integer(session, 0);
    lookup->outcome = sql_integer(session, 1);
    sql_text(session, 2, lookup->keys.bytes, sizeof lookup->keys.bytes);
    sql_text(session, 3, lookup->scopes.bytes, sizeof lookup->scopes.bytes);
    sql_text(session, 4, lookup->version, sizeof lookup->version);
    sql_text(session, 5, lookup->repository, sizeof lookup->repository);
    sql_text(session, 6, lookup->repository_name, sizeof lookup->repository_name);
    sql_text(session, 7, lookup->run, sizeof lookup->run);
    sql_text(session, 8, lookup->workflow, sizeof lookup->workflow);
    sql_text(session, 9, lookup->client, sizeof lookup->client);
    sql_text(session, 10, lookup->summary, sizeof lookup->summary);
    lookup->removal = sql_integer(session, 11);
}

static void select_removals(struct session *session, const struct report_query *order)
{
    sql_run(session,
            "SELECT removed_at, reason, size, key, version, scope, repository, " NAME_OF_REPOSITORY
            " FROM cached_removals WHERE " OF_REPOSITORY_AND_KEY AND_IS_WITHIN(
                "repository", "$4") " ORDER BY number DESC LIMIT $1",
            INTEGER(order->limit), TEXT(or_empty(order->repository)),
            BYTES(bytes_of_text(or_empty(order->key))), within(order));
}

static void read_removal(struct session *session, void *row)
{
    struct recorded_removal *removal = row;
    removal->removed_at = sql_integer(session, 0);
    removal->reason = sql_integer(session, 1);
    removal->size = sql_integer(session, 2);
    sql_text(session, 3, removal->key, sizeof removal->key);
    sql_text(session, 4, removal->version, sizeof removal->version);
    sql_text(session, 5, removal->scope, sizeof removal->scope);
    sql_text(session, 6, removal->repository, sizeof removal->repository);
    sql_text(session, 7, removal->repository_name, sizeof removal->repository_name);
}

#define SUMMED_TOTALS                                                 \
    " sum(hits) AS hits, sum(misses) AS misses, sum(saves) AS saves," \
    " sum(uploaded_bytes) AS uploaded_bytes, sum(downloaded_bytes) AS downloaded_bytes"

static void read_totals(struct session *session, int first_column, int64_t totals[TOTAL_COUNT])
{
    for (int total = 0; total < TOTAL_COUNT; total++)
        totals[total] = sql_integer(session, first_column + total);
}

#define SELECT_REPOSITORIES                                                         \
    "SELECT id, name, seen_at, refusal, entries, bytes, owner,"                     \
    "  hits, misses, saves, uploaded_bytes, downloaded_bytes"                       \
    " FROM (SELECT id FROM cached_callers UNION"                                    \
    "  SELECT id FROM cached_repositories WHERE entries > 0) AS known"              \
    " LEFT JOIN cached_callers USING (id) LEFT JOIN cached_repositories USING (id)" \
    " LEFT JOIN (SELECT repository AS id," SUMMED_TOTALS " FROM cached_hours"       \
    "  WHERE hour_number >= $3 / 60 GROUP BY repository) AS activity USING (id)"    \
    " WHERE ($2 = '' OR " REPOSITORY_IS_CALLED("id", "$2") ")" AND_IS_WITHIN("id", "$4") " AND "

static void select_repositories(struct session *session, const struct report_query *order)
{
    sql_run(session,
            SELECT_REPOSITORIES "(entries > 0 OR refusal = '')"
                                " ORDER BY coalesce(bytes, 0) DESC, id LIMIT $1",
            INTEGER(order->limit), TEXT(or_empty(order->repository)), INTEGER(order->since_minute),
            within(order));
}

static void select_refused(struct session *session, const struct report_query *order)
{
    sql_run(session, SELECT_REPOSITORIES "refusal <> '' ORDER BY seen_at DESC, id LIMIT $1",
            INTEGER(order->limit), TEXT(or_empty(order->repository)), INTEGER(order->since_minute),
            within(order));
}

static void read_repository(struct session *session, void *row)
{
    struct repository *repository = row;
    struct caller *caller = &repository->caller;
    sql_text(session, 0, caller->id, sizeof caller->id);
    sql_text(session, 1, caller->name, sizeof caller->name);
    caller->seen_at = sql_integer(session, 2);
    sql_text(session, 3, caller->refusal, sizeof caller->refusal);
    repository->entries = sql_integer(session, 4);
    repository->bytes = sql_integer(session, 5);
    sql_text(session, 6, caller->owner, sizeof caller->owner);
    read_totals(session, 7, repository->totals);
}

static void select_activity(struct session *session, const struct report_query *order)
{
    sql_run(session,
            "SELECT minute / $2 * $2 * 60000," SUMMED_TOTALS
            " FROM cached_minutes WHERE minute >= $1 GROUP BY 1 ORDER BY 1",
            INTEGER(order->since_minute), INTEGER(order->period_minutes));
}

static void read_period(struct session *session, void *row)
{
    struct period *period = row;
    period->start = sql_integer(session, 0);
    read_totals(session, 1, period->totals);
}

/* No index leads to gzip archives, so only the newest entries are read. */
static void select_gzip_savers(struct session *session, const struct report_query *order)
{
    sql_run(session,
            "SELECT repository, " NAME_OF_REPOSITORY ", runner, count(*), max(created_at) AS latest"
            " FROM (SELECT repository, runner,"
            "   (SELECT created_at FROM cached_locations WHERE number = location) AS created_at"
            "  FROM (SELECT location, repository, runner, gzip FROM cached_entries"
            "   ORDER BY location DESC LIMIT 5000) AS newest WHERE gzip = 1) AS archives"
            " WHERE created_at / 60000 >= $2"
            " GROUP BY repository, runner ORDER BY latest DESC, repository, runner LIMIT $1",
            INTEGER(order->limit), INTEGER(order->since_minute));
}

static void read_gzip_saver(struct session *session, void *row)
{
    struct gzip_saver *saver = row;
    sql_text(session, 0, saver->repository, sizeof saver->repository);
    sql_text(session, 1, saver->repository_name, sizeof saver->repository_name);
    sql_text(session, 2, saver->runner, sizeof saver->runner);
    saver->entries = sql_integer(session, 3);
    saver->saved_at = sql_integer(session, 4);
}

static const struct {
    void (*select)(struct session *session, const struct report_query *order);
    void (*read)(struct session *session, void *row);
    size_t row_size;
} kinds[] = {
    [REPORT_LOOKUPS] = {select_lookups, read_lookup, sizeof(struct recorded_lookup)},
    [REPORT_REMOVALS] = {select_removals, read_removal, sizeof(struct recorded_removal)},
    [REPORT_REPOSITORIES] = {select_repositories, read_repository, sizeof(struct repository)},
    [REPORT_REFUSED] = {select_refused, read_repository, sizeof(struct repository)},
    [REPORT_ACTIVITY] = {select_activity, read_period, sizeof(struct period)},
    [REPORT_GZIP_SAVERS] = {select_gzip_savers, read_gzip_saver, sizeof(struct gzip_saver)},
};

struct report {
    const struct report_query *order;
    struct buffer *rows;
};

static enum status read_report(struct session *session, void *context)
{
    const struct report *report = context;
    enum report_kind kind = report->order->kind;
    buffer_clear(report->rows);
    kinds[kind].select(session, report->order);
    for (void *row; sql_next(session) && (row = buffer_extend(report->rows, kinds[kind].row_size));)
        kinds[kind].read(session, row);
    return STATUS_OK;
}

enum status catalog_report(struct catalog *catalog, const struct report_query *order,
                           struct buffer *rows, struct error *error)
{
    return catalog_run(catalog, WORK_READ, read_report, &(struct report){order, rows}, error);
}
