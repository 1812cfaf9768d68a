/* Lists and counts the entries that meet a filter. A statement is put together from constant
 * pieces, and users' text is only ever an argument.
 *
 * SQLite has no statistics, so each statement leaves it one index to use. If the filter's key,
 * repository, run or ref leads to few entries, those are read and sorted. Otherwise the entries are
 * read in the order that was asked for, until the page is full. */
#include "catalog/entries.h"

#include "catalog/admin/journal_rows.h"
#include "catalog/partition.h"

#include <inttypes.h>

enum {
    FEW_ENTRIES = 40000,
    DEEP_PAGE_ENTRIES = 10000,
    STATEMENT_MAX_BYTES = 4096,
    STATEMENT_MAX_ARGUMENTS = 26,
};

enum index {
    BY_ID,
    BY_KEY, /* the index on (repository, key) */
    BY_RUN,
    BY_SCOPE,
    BY_RANK, /* the index on the size, the hits or the recency */
    BY_NO_INDEX,
};

/* A listing selects `rank` as the value to sort by, and `id` as "chosen". For few entries it uses
 * `fetched_rank`, since Postgres would read the whole of the rank's table for a join. */
#define OF_ACCESS(column) "(SELECT " column " FROM cached_accesses WHERE location = entry.location)"
#define OF_LOCATION(column) \
    "(SELECT " column " FROM cached_locations WHERE number = entry.location)"
static const struct order {
    enum index index;
    const char *rank;
    const char *id;
    const char *clause;
    const char *fetched_rank;
} orders[ORDER_COUNT] = {
    [ORDER_NEWEST] = {BY_ID, "entry.location", "entry.location", "rank DESC", "entry.location"},
    [ORDER_OLDEST] = {BY_ID, "entry.location", "entry.location", "rank", "entry.location"},
    [ORDER_LARGEST] = {BY_RANK, "size", "number", "rank DESC, chosen", OF_LOCATION("size")},
    [ORDER_SMALLEST] = {BY_RANK, "size", "number", "rank, chosen DESC", OF_LOCATION("size")},
    [ORDER_MOST_HIT] = {BY_RANK, "hits", "access.location", "rank DESC, chosen", OF_ACCESS("hits")},
    [ORDER_MOST_RECENT] = {BY_RANK, "recency", "access.location", "rank DESC, chosen DESC",
                           OF_ACCESS("recency")},
    [ORDER_LEAST_RECENT] = {BY_RANK, "recency", "access.location", "rank, chosen",
                            OF_ACCESS("recency")},
};

/* It points into itself, so it must not be moved. */
struct statement {
    enum index index;
    struct buffer sql;
    struct value arguments[STATEMENT_MAX_ARGUMENTS];
    size_t argument_count;
    char sql_space[STATEMENT_MAX_BYTES];
    char range_end_space[KEY_MAX_BYTES + 2];
    char like_space[2 * KEY_MAX_BYTES + 1];
};

static void statement_begin(struct statement *statement, enum index index, const char *sql)
{
    statement->index = index;
    statement->sql = buffer_over(statement->sql_space, sizeof statement->sql_space);
    statement->argument_count = 0;
    buffer_append_text(&statement->sql, sql);
}

static void statement_run(struct session *session, const struct statement *statement)
{
    REQUIRE(!statement->sql.overflowed);
    sql_start(session, &(struct query){statement->sql.data, QUERY_UNPREPARED, statement->arguments,
                                       statement->argument_count, 1});
}

/* Adds a condition, in which each ? stands for the value. `index` is the one that could serve it.
 */
static void require(struct statement *statement, enum index index, const char *condition,
                    struct value value)
{
    REQUIRE(statement->argument_count < STATEMENT_MAX_ARGUMENTS);
    statement->arguments[statement->argument_count++] = value;
    buffer_append_text(&statement->sql, index == statement->index ? " AND " : " AND {unindexed}");
    for (; *condition; condition++)
        if (*condition == '?')
            buffer_format(&statement->sql, "$%zu", statement->argument_count);
        else
            buffer_append(&statement->sql, condition, 1);
}

static void require_text(struct statement *statement, enum index index, const char *condition,
                         const char *text)
{
    if (text)
        require(statement, index, condition, TEXT(text));
}

static void require_number(struct statement *statement, enum index index, const char *condition,
                           int64_t number)
{
    if (number != 0)
        require(statement, index, condition, INTEGER(number));
}

#define IN_REPOSITORIES "repository IN (SELECT id FROM cached_repositories"

static void require_repository(struct statement *statement, const struct entry_filter *filter)
{
    require_text(statement, BY_KEY, "repository = ?", filter->repository);
    require_text(statement, BY_KEY, IN_REPOSITORIES " WHERE " REPOSITORY_IS_CALLED("id", "?") ")",
                 filter->repository_name);
    require_text(statement, BY_KEY, IN_REPOSITORIES " WHERE " IS_IN_SET("id", "?") ")",
                 filter->within);
}

static void require_key(struct statement *statement, const struct entry_filter *filter)
{
    /* The index starts with the repository, so it is searched once for each. */
    if (statement->index == BY_KEY && !filter->repository && !filter->repository_name &&
        !filter->within)
        buffer_append_text(&statement->sql, " AND " IN_REPOSITORIES ")");
    if (filter->key)
        require(statement, BY_KEY, "key = ?", BYTES(bytes_of_text(filter->key)));
    if (!filter->prefix)
        return;
    struct buffer end = buffer_over(statement->range_end_space, sizeof statement->range_end_space);
    key_range_end(filter->prefix, &end);
    require(statement, BY_KEY, "key >= ?", BYTES(bytes_of_text(filter->prefix)));
    require(statement, BY_KEY, "key < ?", BYTES(buffer_bytes(&end)));
}

/* Both databases search the index for the text before the first wildcard. */
static void require_scope_pattern(struct statement *statement, const char *pattern)
{
    if (!pattern)
        return;
    struct buffer like = buffer_over(statement->like_space, sizeof statement->like_space);
    for (; *pattern; pattern++) {
        if (strchr("%_\\", *pattern))
            buffer_append_text(&like, "\\");
        buffer_append(&like, *pattern == '*' ? "%" : pattern, 1);
    }
    REQUIRE(!like.overflowed);
    require_text(statement, BY_SCOPE, "scope {bytewise} LIKE ? ESCAPE '\\'", buffer_text(&like));
    if (statement->index == BY_SCOPE)
        buffer_append_text(&statement->sql, " AND length(scope) > 0");
}

/* Appends FROM and WHERE. Both databases skip a LEFT JOIN whose columns are not used. */
static void append_filter(struct statement *statement, const struct entry_filter *filter)
{
    buffer_append_text(&statement->sql,
                       " FROM cached_entries AS entry"
                       " LEFT JOIN cached_locations ON number = entry.location"
                       " LEFT JOIN cached_accesses AS access ON access.location = entry.location"
                       " WHERE TRUE");
    require_repository(statement, filter);
    require_key(statement, filter);
    require_text(statement, BY_RUN, "run = ?", filter->run);
    require_scope_pattern(statement, filter->scope_pattern);
    require_text(statement, BY_NO_INDEX, "version = ?", filter->version);
    require_text(statement, BY_NO_INDEX, IS_OF_TOOL("?"), filter->tool);
    require_text(statement, BY_NO_INDEX, "scope = ?", filter->scope);
    require_text(statement, BY_NO_INDEX, IS_IN_SET("scope", "?"), filter->scopes);
    require_number(statement, BY_NO_INDEX, "created_at > ?", filter->created_after);
    require_number(statement, BY_NO_INDEX, "created_at < ?", filter->created_before);
    require_number(statement, BY_NO_INDEX, "recency < ?", filter->used_before);
    require_number(statement, BY_ID, "entry.location <= ?", filter->greatest_id);
    for (size_t index = 0; index < filter->id_count; index++)
        buffer_format(&statement->sql, "%s%" PRId64 "%s",
                      index == 0 ? " AND entry.location IN (" : "", filter->ids[index],
                      index + 1 < filter->id_count ? "," : ")");
    /* Even a bound of 0 keeps SQLite reading in order of id, in which the joins are fastest. */
    if (filter->least_id || statement->index == BY_ID)
        require(statement, BY_ID, "entry.location >= ?", INTEGER(filter->least_id));
}

static bool names_key_or_repository(const struct entry_filter *filter)
{
    return filter->key || filter->prefix || filter->repository || filter->repository_name ||
           filter->within;
}

static bool has_unindexed_condition(const struct entry_filter *filter)
{
    return filter->scope || filter->scopes || filter->version || filter->tool ||
           filter->created_after || filter->created_before || filter->used_before;
}

/* Whether the repositories' running totals answer for it. */
static bool takes_whole_repositories(const struct entry_filter *filter)
{
    return !(filter->key || filter->prefix || filter->run || filter->scope_pattern ||
             filter->least_id || filter->greatest_id || has_unindexed_condition(filter));
}

static int64_t count_up_to(struct session *session, const struct entry_filter *filter,
                           enum index index, int64_t enough)
{
    struct statement statement;
    statement_begin(&statement, index, "SELECT count(*) FROM (SELECT 1 AS one");
    append_filter(&statement, filter);
    buffer_format(&statement.sql, " LIMIT %" PRId64 ") AS counted", enough);
    statement_run(session, &statement);
    return sql_next(session) ? sql_integer(session, 0) : 0;
}

/* An index that leads to few entries, or else `otherwise`. */
static enum index choose_index(struct session *session, const struct entry_filter *filter,
                               enum index otherwise)
{
    const struct entry_filter of_run = {.run = filter->run};
    const struct entry_filter of_scope = {.scope_pattern = filter->scope_pattern};
    const struct entry_filter of_key = {.key = filter->key,
                                        .prefix = filter->prefix,
                                        .repository = filter->repository,
                                        .repository_name = filter->repository_name,
                                        .within = filter->within};
    if (filter->id_count > 0)
        return BY_ID;
    if (names_key_or_repository(filter) &&
        count_up_to(session, &of_key, BY_KEY, FEW_ENTRIES) < FEW_ENTRIES)
        return BY_KEY;
    if (filter->run && count_up_to(session, &of_run, BY_RUN, FEW_ENTRIES) < FEW_ENTRIES)
        return BY_RUN;
    if (filter->scope_pattern &&
        count_up_to(session, &of_scope, BY_SCOPE, FEW_ENTRIES) < FEW_ENTRIES)
        return BY_SCOPE;
    return otherwise;
}

/* Postgres plans well only for a repository that it is given outright. So if just one has the
 * filter's name, the result has its id instead, and points into `id`. */
static struct entry_filter resolve_name(struct session *session, struct entry_filter filter,
                                        char id[REPOSITORY_MAX_BYTES + 1])
{
    if (filter.repository || !filter.repository_name ||
        !sql_find(session,
                  "SELECT min(id) FROM cached_repositories"
                  " WHERE " REPOSITORY_IS_CALLED("id", "$1") " HAVING count(*) = 1",
                  TEXT(filter.repository_name)))
        return filter;
    sql_text(session, 0, id, REPOSITORY_MAX_BYTES + 1);
    filter.repository = id;
    filter.repository_name = NULL;
    return filter;
}

struct tally {
    const struct entry_filter *filter;
    struct entry_totals *totals;
};

static enum status total_entries(struct session *session, void *context)
{
    const struct tally *tally = context;
    char repository[REPOSITORY_MAX_BYTES + 1];
    const struct entry_filter filter = resolve_name(session, *tally->filter, repository);
    struct statement statement;
    if (takes_whole_repositories(&filter)) {
        statement_begin(&statement, BY_KEY,
                        "SELECT sum(entries), sum(bytes) FROM (SELECT id AS repository, entries,"
                        " bytes FROM cached_repositories) AS totals WHERE TRUE");
        require_repository(&statement, &filter);
    } else {
        statement_begin(&statement, choose_index(session, &filter, BY_ID),
                        "SELECT count(*), sum(size)");
        append_filter(&statement, &filter);
    }
    statement_run(session, &statement);
    if (sql_next(session))
        *tally->totals = (struct entry_totals){sql_integer(session, 0), sql_integer(session, 1)};
    return STATUS_OK;
}

enum status catalog_total_entries(struct catalog *catalog, const struct entry_filter *filter,
                                  struct entry_totals *totals, struct error *error)
{
    return catalog_run(catalog, WORK_READ, total_entries, &(struct tally){filter, totals}, error);
}

static int64_t count_entries(struct session *session, const struct entry_page *page)
{
    const struct entry_filter *filter = &page->filter;
    struct entry_totals totals = {0};
    if (takes_whole_repositories(filter)) {
        total_entries(session, &(struct tally){filter, &totals});
        return totals.count;
    }
    bool key_index_is_enough =
        !filter->run && !filter->scope_pattern && !has_unindexed_condition(filter);
    enum index index = key_index_is_enough ? BY_KEY : choose_index(session, filter, BY_ID);
    return count_up_to(session, filter, index, page->count_limit ? page->count_limit : INT64_MAX);
}

static void read_entry(struct session *session, struct entry *entry)
{
    entry->id = sql_integer(session, 0);
    entry->location = sql_location_id(session, 1);
    entry->size = sql_integer(session, 2);
    entry->created_at = sql_integer(session, 3);
    entry->accessed_at = sql_integer(session, 4);
    entry->hits = sql_integer(session, 5);
    sql_text(session, 6, entry->key, sizeof entry->key);
    sql_text(session, 7, entry->version, sizeof entry->version);
    sql_text(session, 8, entry->scope, sizeof entry->scope);
    sql_text(session, 9, entry->repository, sizeof entry->repository);
    sql_text(session, 10, entry->repository_name, sizeof entry->repository_name);
    sql_text(session, 11, entry->run, sizeof entry->run);
    sql_text(session, 12, entry->workflow, sizeof entry->workflow);
    sql_text(session, 13, entry->actor, sizeof entry->actor);
    sql_text(session, 14, entry->client, sizeof entry->client);
    sql_text(session, 15, entry->runner, sizeof entry->runner);
    entry->is_gzip = sql_integer(session, 16) != 0;
    entry->is_dead = sql_integer(session, 17) != 0;
    entry->is_on_other_ref = sql_integer(session, 18) != 0;
    sql_text(session, 19, entry->tool_headers, sizeof entry->tool_headers);
    sql_text(session, 20, entry->owner, sizeof entry->owner);
}

/* Only the page's own entries are joined in full. */
static void select_page(struct session *session, const struct entry_page *page)
{
    const struct order *order = &orders[page->order];
    /* A deep page, or a condition with no index, may need most entries read. Reading them in order
     * of id and sorting is then faster than following the order's index. */
    bool may_read_most =
        page->skipped >= DEEP_PAGE_ENTRIES || has_unindexed_condition(&page->filter);
    enum index index = choose_index(session, &page->filter, may_read_most ? BY_ID : order->index);
    struct statement statement;

    statement_begin(
        &statement, index,
        "SELECT number, id, size, created_at, accessed_at, hits, key, version, scope, repository,"
        " coalesce((SELECT name FROM cached_callers WHERE id = repository AND name <> ''), repository_name),"
        " run, workflow, actor, client, runner, gzip, died_at, on_other_ref, headers,"
        " (SELECT owner FROM cached_callers WHERE id = repository) FROM (");
    bool is_few = index != BY_ID && index != BY_RANK;
    /* Adding 0 keeps the database off the order's index. */
    buffer_format(&statement.sql, "SELECT %s AS chosen, %s%s AS rank",
                  is_few ? "entry.location" : order->id, is_few ? order->fetched_rank : order->rank,
                  index == order->index ? "" : " + 0");
    append_filter(&statement, &page->filter);
    /* This always holds. It lets the database start from the rank's table, and use its index. */
    if (index == BY_RANK)
        buffer_format(&statement.sql, " AND %s >= 0", order->rank);
    buffer_format(&statement.sql,
                  " ORDER BY %s LIMIT %" PRId64 " OFFSET %" PRId64 ") AS page"
                  " CROSS JOIN cached_entries AS entry CROSS JOIN cached_locations"
                  " CROSS JOIN cached_accesses AS access"
                  " WHERE entry.location = chosen AND number = chosen AND access.location = chosen"
                  " ORDER BY %s",
                  order->clause, page->capacity, page->skipped, order->clause);
    statement_run(session, &statement);
}

struct listing {
    const struct entry_page *page;
    struct entry_list *list;
};

static enum status list_entries(struct session *session, void *context)
{
    const struct listing *listing = context;
    struct entry_page page = *listing->page;
    struct entry_list *list = listing->list;
    char repository[REPOSITORY_MAX_BYTES + 1];
    int64_t count = 0;

    page.filter = resolve_name(session, page.filter, repository);
    select_page(session, &page);
    while (sql_next(session))
        read_entry(session, &list->entries[count++]);
    list->count = (size_t)count;

    bool is_last_page = count < page.capacity && (count > 0 || page.skipped == 0);
    list->total = page.skipped + count;
    if (page.wants_total && !is_last_page)
        list->total = count_entries(session, &page);
    return STATUS_OK;
}

enum status catalog_list_entries(struct catalog *catalog, const struct entry_page *page,
                                 struct entry_list *list, struct error *error)
{
    REQUIRE(page->order != ORDER_NEXT_EVICTED);
    list->count = 0;
    return catalog_run(catalog, WORK_READ, list_entries, &(struct listing){page, list}, error);
}
