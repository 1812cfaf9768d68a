/* Statements here are put together from constant pieces; users' text is only ever an argument.
 *
 * Each index slows saves, so only keys, repositories and runs have one. Where one of them leads to
 * few entries, those are sorted. Otherwise the table that holds the sorting column is walked,
 * joined to no table that the filter does not need. */
#include "catalog/entries.h"

#include "catalog/journal_rows.h"
#include "catalog/shelf.h"

#include <inttypes.h>

enum {
    FEW_ENTRIES = 10000,
    STATEMENT_MAX_BYTES = 4096,
    STATEMENT_MAX_ARGUMENTS = 16,
};

enum way {
    BY_WALK,
    BY_KEY, /* the index on (repository, key) */
    BY_RUN,
};

enum table {
    ENTRIES,
    LOCATIONS,
    ACCESSES,
    TABLE_COUNT,
};

static const struct {
    const char *name;
    const char *id;
    const char *has_entry;
} tables[TABLE_COUNT] = {
    [ENTRIES] = {"cached_entries AS entry", "entry.location", "TRUE"},
    [LOCATIONS] = {"cached_locations", "number", "reap_at IS NULL"},
    [ACCESSES] =
        {"cached_accesses AS access", "access.location",
         "access.location NOT IN (SELECT number FROM cached_locations WHERE reap_at >= 0)"},
};

static const struct {
    enum table table;
    const char *rank; /* NULL for the id, which every table has */
    const char *clause;
} orders[ORDER_COUNT] = {
    [ORDER_NEWEST] = {ENTRIES, NULL, "rank DESC"},
    [ORDER_OLDEST] = {ENTRIES, NULL, "rank"},
    [ORDER_LARGEST] = {LOCATIONS, "size", "rank DESC, chosen"},
    [ORDER_MOST_HIT] = {ACCESSES, "hits", "rank DESC, chosen"},
    [ORDER_MOST_RECENT] = {ACCESSES, "recency", "rank DESC, chosen DESC"},
    [ORDER_LEAST_RECENT] = {ACCESSES, "recency", "rank, chosen"},
};

/* It points into itself, so it must not be moved. */
struct statement {
    struct buffer sql;
    struct value arguments[STATEMENT_MAX_ARGUMENTS];
    size_t argument_count;
    char sql_space[STATEMENT_MAX_BYTES];
    char range_end_space[KEY_MAX_BYTES + 2];
};

static void begin(struct statement *statement, const char *sql)
{
    statement->sql = buffer_over(statement->sql_space, sizeof statement->sql_space);
    statement->argument_count = 0;
    buffer_append_text(&statement->sql, sql);
}

/* Each ? in the condition stands for the value. */
static void require(struct statement *statement, const char *condition, struct value value)
{
    REQUIRE(statement->argument_count < STATEMENT_MAX_ARGUMENTS);
    statement->arguments[statement->argument_count++] = value;
    buffer_append_text(&statement->sql, " AND ");
    for (; *condition; condition++)
        if (*condition == '?')
            buffer_format(&statement->sql, "$%zu", statement->argument_count);
        else
            buffer_append(&statement->sql, condition, 1);
}

static void require_text(struct statement *statement, const char *condition, const char *text)
{
    if (text)
        require(statement, condition, TEXT(text));
}

static void require_number(struct statement *statement, const char *condition, int64_t number)
{
    if (number != 0)
        require(statement, condition, INTEGER(number));
}

static void execute(struct session *session, const struct statement *statement)
{
    REQUIRE(!statement->sql.overflowed);
    sql_start(session, &(struct query){statement->sql.data, QUERY_UNPREPARED, statement->arguments,
                                       statement->argument_count, 1});
}

static bool names_repository(const struct entry_filter *filter)
{
    return filter->repository || filter->repository_name;
}

static bool names_key(const struct entry_filter *filter)
{
    return filter->key || filter->prefix;
}

static bool fits_key_index(const struct entry_filter *filter)
{
    return names_repository(filter) || names_key(filter);
}

/* Whether the repositories' running totals answer for it. */
static bool takes_whole_repositories(const struct entry_filter *filter)
{
    return !(names_key(filter) || filter->version || filter->scope || filter->run ||
             filter->created_after || filter->created_before || filter->used_before ||
             filter->least_id || filter->greatest_id);
}

static void append_repositories(struct statement *statement, const struct entry_filter *filter)
{
    buffer_append_text(&statement->sql, " FROM cached_repositories WHERE entries > 0");
    require_text(statement, "id = ?", filter->repository);
    require_text(statement, REPOSITORY_IS_CALLED("id", "?"), filter->repository_name);
}

static void append_key_conditions(struct statement *statement, const struct entry_filter *filter)
{
    if (filter->key)
        require(statement, "key = ?", BYTES(bytes_of_text(filter->key)));
    if (!filter->prefix)
        return;
    struct buffer end = buffer_over(statement->range_end_space, sizeof statement->range_end_space);
    key_range_end(filter->prefix, &end);
    require(statement, "key >= ?", BYTES(bytes_of_text(filter->prefix)));
    require(statement, "key < ?", BYTES(buffer_bytes(&end)));
}

/* SQLite keeps the order of a CROSS JOIN, so `first` is the table that it walks. */
static void append_tables(struct statement *statement, const struct entry_filter *filter,
                          enum table first, enum table wanted)
{
    bool joined[TABLE_COUNT] = {
        [ENTRIES] = fits_key_index(filter) || filter->version || filter->scope || filter->run,
        [LOCATIONS] = filter->created_after || filter->created_before,
        [ACCESSES] = filter->used_before != 0,
    };
    joined[wanted] = true;
    const char *has_entry = joined[ENTRIES] ? "TRUE" : tables[first].has_entry;
    joined[first] = false;

    buffer_format(&statement->sql, " FROM %s", tables[first].name);
    for (enum table table = 0; table < TABLE_COUNT; table++)
        if (joined[table])
            buffer_format(&statement->sql, " CROSS JOIN %s", tables[table].name);
    buffer_format(&statement->sql, " WHERE %s", has_entry);
    for (enum table table = 0; table < TABLE_COUNT; table++)
        if (joined[table])
            buffer_format(&statement->sql, " AND %s = %s", tables[table].id, tables[first].id);
}

static void append_repository_condition(struct statement *statement,
                                        const struct entry_filter *filter, enum way way)
{
    if (way != BY_KEY && !names_repository(filter))
        return;
    if (filter->repository && !filter->repository_name) {
        require_text(statement, way == BY_KEY ? "repository = ?" : "{unindexed}repository = ?",
                     filter->repository);
        return;
    }
    buffer_format(&statement->sql, " AND %srepository IN (SELECT id",
                  way == BY_KEY ? "" : "{unindexed}");
    append_repositories(statement, filter);
    buffer_append_text(&statement->sql, ")");
}

/* Appends FROM and WHERE, with the columns of `wanted`. */
static void append_source(struct statement *statement, const struct entry_filter *filter,
                          enum table wanted, enum way way)
{
    enum table first = way == BY_WALK ? wanted : ENTRIES;
    append_tables(statement, filter, first, wanted);
    append_repository_condition(statement, filter, way);
    append_key_conditions(statement, filter);
    require_text(statement, "version = ?", filter->version);
    require_text(statement, "scope = ?", filter->scope);
    require_text(statement, way == BY_RUN ? "run = ?" : "{unindexed}run = ?", filter->run);
    require_number(statement, "created_at > ?", filter->created_after);
    require_number(statement, "created_at < ?", filter->created_before);
    require_number(statement, "recency < ?", filter->used_before);

    const char *id = tables[first].id;
    if (filter->least_id)
        buffer_format(&statement->sql, " AND %s >= %" PRId64, id, filter->least_id);
    if (filter->greatest_id)
        buffer_format(&statement->sql, " AND %s <= %" PRId64, id, filter->greatest_id);
}

/* Where any table would do, the one that rules out the most with the least reading. */
static enum table narrowest_table(const struct entry_filter *filter)
{
    if (filter->used_before)
        return ACCESSES;
    return filter->created_after || filter->created_before ? LOCATIONS : ENTRIES;
}

static int64_t count_up_to(struct session *session, const struct entry_filter *filter,
                           int64_t enough, enum way way)
{
    struct statement statement;
    if (takes_whole_repositories(filter)) {
        begin(&statement, "SELECT sum(entries)");
        append_repositories(&statement, filter);
    } else {
        begin(&statement, "SELECT count(*) FROM (SELECT 1 AS one");
        append_source(&statement, filter, narrowest_table(filter), way);
        if (enough > 0)
            buffer_format(&statement.sql, " LIMIT %" PRId64, enough);
        buffer_append_text(&statement.sql, ") AS counted");
    }
    execute(session, &statement);
    return sql_next(session) ? sql_integer(session, 0) : 0;
}

/* Postgres plans well only for a repository that it is given outright, so a name that just one has
 * becomes its id. The result points into `id`. */
static struct entry_filter resolve_name(struct session *session, struct entry_filter filter,
                                        char id[REPOSITORY_MAX_BYTES + 1])
{
    if (filter.repository || !filter.repository_name ||
        !sql_find(session,
                  "SELECT id FROM cached_repositories WHERE " REPOSITORY_IS_CALLED("id", "$1"),
                  TEXT(filter.repository_name)))
        return filter;
    sql_text(session, 0, id, REPOSITORY_MAX_BYTES + 1);
    if (!sql_next(session)) {
        filter.repository = id;
        filter.repository_name = NULL;
    }
    return filter;
}

static enum way choose_way(struct session *session, const struct entry_filter *filter)
{
    const struct entry_filter of_run = {.run = filter->run};
    const struct entry_filter of_key = {.key = filter->key,
                                        .prefix = filter->prefix,
                                        .repository = filter->repository,
                                        .repository_name = filter->repository_name};
    if (fits_key_index(filter) && count_up_to(session, &of_key, FEW_ENTRIES, BY_KEY) < FEW_ENTRIES)
        return BY_KEY;
    if (filter->run && count_up_to(session, &of_run, FEW_ENTRIES, BY_RUN) < FEW_ENTRIES)
        return BY_RUN;
    return BY_WALK;
}

struct survey {
    const struct entry_filter *filter;
    int64_t enough;
    struct entry_totals totals;
};

static enum status count_entries(struct session *session, void *context)
{
    struct survey *survey = context;
    const struct entry_filter *filter = survey->filter;
    enum way way = choose_way(session, filter);
    /* Counting needs no order, so an index helps even where it leads to many. */
    if (way == BY_WALK && filter->run)
        way = BY_RUN;
    else if (way == BY_WALK && names_key(filter))
        way = BY_KEY;
    survey->totals.count = count_up_to(session, filter, survey->enough, way);
    return STATUS_OK;
}

enum status catalog_count_entries(struct catalog *catalog, const struct entry_filter *filter,
                                  int64_t enough, int64_t *count, struct error *error)
{
    struct survey survey = {.filter = filter, .enough = enough};
    enum status status = catalog_run(catalog, WORK_READ, count_entries, &survey, error);
    *count = survey.totals.count;
    return status;
}

static enum status total_entries(struct session *session, void *context)
{
    struct survey *survey = context;
    const struct entry_filter *filter = survey->filter;
    struct statement statement;
    if (takes_whole_repositories(filter)) {
        begin(&statement, "SELECT sum(entries), sum(bytes)");
        append_repositories(&statement, filter);
    } else {
        begin(&statement, "SELECT count(*), sum(size)");
        append_source(&statement, filter, LOCATIONS, choose_way(session, filter));
    }
    execute(session, &statement);
    if (sql_next(session))
        survey->totals = (struct entry_totals){sql_integer(session, 0), sql_integer(session, 1)};
    return STATUS_OK;
}

enum status catalog_total_entries(struct catalog *catalog, const struct entry_filter *filter,
                                  struct entry_totals *totals, struct error *error)
{
    struct survey survey = {.filter = filter};
    enum status status = catalog_run(catalog, WORK_READ, total_entries, &survey, error);
    *totals = survey.totals;
    return status;
}

#define SELECT_ENTRY                                                                           \
    "SELECT number, id, size, created_at, accessed_at, hits, key, version, scope, repository," \
    " repository_name, run, workflow, actor, client"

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
}

struct listing {
    const struct entry_page *page;
    struct entry *entries;
    size_t count;
};

static enum status list_entries(struct session *session, void *context)
{
    struct listing *listing = context;
    const struct entry_page *page = listing->page;
    const char *rank = orders[page->order].rank;
    const char *clause = orders[page->order].clause;
    enum table table = rank ? orders[page->order].table : narrowest_table(&page->filter);
    char repository[REPOSITORY_MAX_BYTES + 1];
    const struct entry_filter filter = resolve_name(session, page->filter, repository);
    enum way way = choose_way(session, &filter);

    struct statement statement;
    begin(&statement, SELECT_ENTRY);
    buffer_format(&statement.sql, " FROM (SELECT %s AS chosen, %s %s AS rank", tables[table].id,
                  rank ? rank : tables[table].id, way == BY_WALK ? "" : "+ 0");
    append_source(&statement, &filter, table, way);
    buffer_format(&statement.sql,
                  " ORDER BY %s LIMIT %" PRId64 " OFFSET %" PRId64 ") AS page"
                  " CROSS JOIN cached_entries AS entry CROSS JOIN cached_locations"
                  " CROSS JOIN cached_accesses AS access"
                  " WHERE entry.location = chosen AND number = chosen AND access.location = chosen"
                  " ORDER BY %s",
                  clause, page->capacity, page->skipped, clause);
    execute(session, &statement);
    for (listing->count = 0; sql_next(session);)
        read_entry(session, &listing->entries[listing->count++]);
    return STATUS_OK;
}

enum status catalog_list_entries(struct catalog *catalog, const struct entry_page *page,
                                 struct entry *entries, size_t *count, struct error *error)
{
    struct listing listing = {page, entries, 0};
    enum status status = catalog_run(catalog, WORK_READ, list_entries, &listing, error);
    *count = listing.count;
    return status;
}
