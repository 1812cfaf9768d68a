/* Each index slows saves, so only keys, repositories and runs have one. Where one of them leads to
 * few entries, those are sorted. Otherwise a table is walked, and the work is in keeping that walk
 * short and in joining other tables to few of its rows. */
#include "catalog/entries.h"

#include "catalog/admin/journal_rows.h"
#include "catalog/admin/selection.h"

#include <inttypes.h>

enum {
    FEW_ENTRIES = 10000,
    MOST_PARTITIONS = 20000,
    MOST_FITTING_PARTITIONS = 64,
    /* A larger sample takes longer to read, and leaves fewer entries to be read after it. */
    LEAST_SAMPLE = 2000,
    SAMPLED_FOR_EACH_PLACE = 5,
};

/* {unindexed} keeps SQLite from scanning some index merely because the id is in it. */
static const struct order {
    enum table table;
    const char *rank; /* NULL for the id, which every table has */
    const char *clause;
    char earlier_rank; /* how a rank, and an id of the same rank, compare with a later one's */
    char earlier_id;
} orders[ORDER_COUNT] = {
    [ORDER_NEWEST] = {ENTRIES, NULL, "rank DESC", '>', '>'},
    [ORDER_OLDEST] = {ENTRIES, NULL, "rank", '<', '<'},
    [ORDER_LARGEST] = {LOCATIONS, "size", "rank DESC, {unindexed}chosen", '>', '<'},
    [ORDER_MOST_HIT] = {ACCESSES, "hits", "rank DESC, {unindexed}chosen", '>', '<'},
    [ORDER_MOST_RECENT] = {ACCESSES, "recency", "rank DESC, chosen DESC", '>', '>'},
    [ORDER_LEAST_RECENT] = {ACCESSES, "recency", "rank, chosen", '<', '<'},
};

static bool fits_key_index(const struct entry_filter *filter)
{
    return filter_names_repository(filter) || filter_names_key(filter);
}

/* Whether it has a condition on a column that no index of the entries holds. */
static bool needs_rows(const struct entry_filter *filter)
{
    return filter_names_partitions(filter) || filter_names_creation(filter) || filter->used_before;
}

static bool bounds_ids(const struct entry_filter *filter)
{
    return filter->least_id || filter->greatest_id;
}

/* Whether the repositories' running totals answer for it. */
static bool takes_whole_repositories(const struct entry_filter *filter)
{
    return !(filter_names_key(filter) || filter->run || needs_rows(filter) || bounds_ids(filter));
}

/* Where any table would do, the one that rules out the most with the least reading. */
static enum table narrowest_table(const struct entry_filter *filter)
{
    if (filter->used_before)
        return ACCESSES;
    return filter_names_creation(filter) ? LOCATIONS : ENTRIES;
}

static int64_t count_up_to(struct session *session, const struct entry_filter *filter,
                           int64_t enough, enum way way)
{
    struct statement statement;
    if (takes_whole_repositories(filter)) {
        statement_begin(&statement, "SELECT sum(entries)");
        statement_append_repositories(&statement, filter);
    } else {
        enum table table = narrowest_table(filter);
        statement_begin(&statement, "SELECT count(*) FROM (SELECT 1 AS one");
        statement_append_entries(&statement, &(struct selection){filter, way, table, table});
        if (enough > 0)
            buffer_format(&statement.sql, " LIMIT %" PRId64, enough);
        buffer_append_text(&statement.sql, ") AS counted");
    }
    statement_run(session, &statement);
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

/* Where the order does not matter, an index helps even if it leads to many. But that on keys would
 * lead to their rows in no order, so it must do alone. */
static enum way way_in_any_order(const struct entry_filter *filter, enum way chosen)
{
    if (chosen != BY_WALK)
        return chosen;
    if (filter->run)
        return BY_RUN;
    return fits_key_index(filter) && !needs_rows(filter) ? BY_KEY : BY_WALK;
}

#define ON_A_PARTITION " FROM cached_entries WHERE length(shelf) > 0"
#define ON_THIS_PARTITION ON_A_PARTITION " AND shelf >= name AND shelf <= name"

/* It skips from partition to partition along their index, and judges each by one of its entries. It
 * gives up at the $4th partition, or at the $5th that fits: so many are seldom of one stretch of
 * time. */
static const char partitions_sql[] =
    "WITH RECURSIVE shelves (name, place) AS ("
    "  SELECT (SELECT shelf" ON_A_PARTITION " ORDER BY shelf, location LIMIT 1), 1"
    "  UNION ALL SELECT"
    "   (SELECT shelf" ON_A_PARTITION
    " AND shelf > name ORDER BY shelf, location LIMIT 1), place + 1"
    "  FROM shelves WHERE name IS NOT NULL AND place < $4)"
    " SELECT CASE WHEN max(place) = $4 OR count(*) = $5 THEN 1 END,"
    "  min((SELECT location" ON_THIS_PARTITION " ORDER BY shelf, location LIMIT 1)),"
    "  max((SELECT location" ON_THIS_PARTITION " ORDER BY shelf DESC, location DESC LIMIT 1))"
    " FROM (SELECT name, place FROM shelves WHERE place = $4 OR"
    "  (SELECT ($1 = '' OR repository = $1) AND ($2 = '' OR scope = $2)"
    "   AND ($3 = '' OR version = $3)" ON_THIS_PARTITION " ORDER BY shelf, location LIMIT 1)"
    "  LIMIT $5) AS fitting";

static enum status narrow_filter(struct session *session, void *context)
{
    struct entry_filter *filter = context;
    if (choose_way(session, filter) != BY_WALK)
        return STATUS_OK;
    sql_run(session, partitions_sql, TEXT(or_empty(filter->repository)),
            TEXT(or_empty(filter->scope)), TEXT(or_empty(filter->version)),
            INTEGER(MOST_PARTITIONS), INTEGER(MOST_FITTING_PARTITIONS));
    bool gave_up = !sql_next(session) || sql_integer(session, 0);
    if (gave_up)
        return STATUS_OK;

    int64_t greatest = sql_integer(session, 2);
    int64_t least = greatest > 0 ? sql_integer(session, 1) : INT64_MAX;
    if (least > filter->least_id)
        filter->least_id = least;
    if (greatest > 0 && (filter->greatest_id == 0 || greatest < filter->greatest_id))
        filter->greatest_id = greatest;
    return STATUS_OK;
}

enum status catalog_narrow_filter(struct catalog *catalog, struct entry_filter *filter,
                                  struct error *error)
{
    return filter_names_partitions(filter)
               ? catalog_run(catalog, WORK_READ, narrow_filter, filter, error)
               : STATUS_OK;
}

struct survey {
    const struct entry_filter *filter;
    int64_t enough;
    struct entry_totals totals;
};

static enum status count_entries(struct session *session, void *context)
{
    struct survey *survey = context;
    char repository[REPOSITORY_MAX_BYTES + 1];
    const struct entry_filter filter = resolve_name(session, *survey->filter, repository);
    enum way way = way_in_any_order(&filter, choose_way(session, &filter));
    survey->totals.count = count_up_to(session, &filter, survey->enough, way);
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
    char repository[REPOSITORY_MAX_BYTES + 1];
    const struct entry_filter filter = resolve_name(session, *survey->filter, repository);
    struct statement statement;
    if (takes_whole_repositories(&filter)) {
        statement_begin(&statement, "SELECT sum(entries), sum(bytes)");
        statement_append_repositories(&statement, &filter);
    } else {
        const struct selection selection = {&filter, choose_way(session, &filter),
                                            narrowest_table(&filter), LOCATIONS};
        statement_begin(&statement, "SELECT count(*), sum(size)");
        statement_append_entries(&statement, &selection);
    }
    statement_run(session, &statement);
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
    " repository_name, run, workflow, actor, client, runner, gzip, rank, sampled FROM ("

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
}

/* Where an entry stands in an order. */
struct place {
    int64_t rank;
    int64_t id;
};

struct listing {
    const struct entry_page *page;
    struct entry_list *list;
    struct place last;
    int64_t sampled; /* how many entries the page was chosen from, if that was a sample */
};

static void append_ranked(struct statement *statement, const struct selection *selection,
                          const struct order *order, const char *more_columns)
{
    const char *id = selection_id(selection);
    buffer_format(&statement->sql, "SELECT %s AS chosen, %s%s AS rank%s", id,
                  order->rank ? order->rank : id, selection->way == BY_WALK ? "" : " + 0",
                  more_columns);
    statement_append_entries(statement, selection);
}

/* Ends the statement, whose innermost SELECT is still open, and runs it. */
static void read_page(struct session *session, struct statement *statement, struct listing *listing)
{
    const struct entry_page *page = listing->page;
    const char *clause = orders[page->order].clause;
    struct entry_list *list = listing->list;
    buffer_format(&statement->sql,
                  " ORDER BY %s LIMIT %" PRId64 " OFFSET %" PRId64 ") AS page"
                  " CROSS JOIN cached_entries AS entry CROSS JOIN cached_locations"
                  " CROSS JOIN cached_accesses AS access"
                  " WHERE entry.location = chosen AND number = chosen AND access.location = chosen"
                  " ORDER BY %s",
                  clause, page->capacity, page->skipped, clause);
    statement_run(session, statement);
    listing->sampled = 0;
    for (list->count = 0; sql_next(session);) {
        read_entry(session, &list->entries[list->count++]);
        listing->last = (struct place){sql_integer(session, 17), sql_integer(session, 0)};
        listing->sampled = sql_integer(session, 18);
    }
}

/* Reads the page as if the filter had no more entries than a sample. True if that is so. */
static bool read_sample(struct session *session, const struct entry_filter *filter,
                        struct listing *listing)
{
    const struct entry_page *page = listing->page;
    const struct order *order = &orders[page->order];
    const struct selection selection = {filter, way_in_any_order(filter, BY_WALK),
                                        narrowest_table(filter), order->table};
    int64_t size = LEAST_SAMPLE + SAMPLED_FOR_EACH_PLACE * (page->skipped + page->capacity);
    struct statement statement;

    statement_begin(&statement, SELECT_ENTRY "SELECT *, count(*) OVER () AS sampled FROM (");
    append_ranked(&statement, &selection, order, "");
    buffer_format(&statement.sql, " LIMIT %" PRId64 ") AS sample", size);
    read_page(session, &statement, listing);
    return listing->sampled < size;
}

/* `bar`, unless it is NULL, is a place that the page does not go past. Most rows fail that test
 * before any other table is joined to them. */
static void read_up_to(struct session *session, const struct selection *selection,
                       const struct place *bar, struct listing *listing)
{
    const struct order *order = &orders[listing->page->order];
    struct statement statement;

    statement_begin(&statement, SELECT_ENTRY);
    append_ranked(&statement, selection, order, ", 0 AS sampled");
    if (bar)
        buffer_format(&statement.sql,
                      " AND %s %c= %" PRId64 " AND (%s <> %" PRId64 " OR %s %c= %" PRId64 ")",
                      order->rank, order->earlier_rank, bar->rank, order->rank, bar->rank,
                      selection_id(selection), order->earlier_id, bar->id);
    read_page(session, &statement, listing);
}

/* The true page ends no later than a sample's does. False if it came out short, which means that
 * entries of the sample changed meanwhile. */
static bool read_by_sample(struct session *session, const struct selection *selection,
                           struct listing *listing)
{
    if (read_sample(session, selection->filter, listing))
        return true;
    const struct place bar = listing->last;
    read_up_to(session, selection, &bar, listing);
    return (int64_t)listing->list->count == listing->page->capacity;
}

static enum status list_entries(struct session *session, void *context)
{
    struct listing *listing = context;
    const struct entry_page *page = listing->page;
    const struct order *order = &orders[page->order];
    char repository[REPOSITORY_MAX_BYTES + 1];
    const struct entry_filter filter = resolve_name(session, page->filter, repository);
    enum table table = order->rank ? order->table : narrowest_table(&filter);
    const struct selection selection = {&filter, choose_way(session, &filter), table, table};

    bool sample_helps = order->rank && selection.way == BY_WALK && page->skipped < FEW_ENTRIES;
    if (!sample_helps || !read_by_sample(session, &selection, listing))
        read_up_to(session, &selection, NULL, listing);
    return STATUS_OK;
}

enum status catalog_list_entries(struct catalog *catalog, const struct entry_page *page,
                                 struct entry_list *list, struct error *error)
{
    struct listing listing = {.page = page, .list = list};
    list->count = 0;
    enum status status = catalog_run(catalog, WORK_READ, list_entries, &listing, error);
    int64_t count = (int64_t)list->count;
    if (count < page->capacity && (count > 0 || page->skipped == 0))
        list->total = page->skipped + count;
    else
        list->total = listing.sampled > 0 ? listing.sampled : TOTAL_UNKNOWN;
    return status;
}
