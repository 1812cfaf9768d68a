#include "catalog/admin/selection.h"

#include "catalog/admin/journal_rows.h"
#include "catalog/partition.h"

#include <inttypes.h>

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

void statement_begin(struct statement *statement, const char *sql)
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

void statement_run(struct session *session, const struct statement *statement)
{
    REQUIRE(!statement->sql.overflowed);
    sql_start(session, &(struct query){statement->sql.data, QUERY_UNPREPARED, statement->arguments,
                                       statement->argument_count, 1});
}

void statement_append_repositories(struct statement *statement, const struct entry_filter *filter)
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

static enum table first_table(const struct selection *selection)
{
    return selection->way == BY_WALK ? selection->walked : ENTRIES;
}

const char *selection_id(const struct selection *selection)
{
    return tables[first_table(selection)].id;
}

/* SQLite keeps the order of a CROSS JOIN. No table is joined that is not needed. */
static void append_tables(struct statement *statement, const struct selection *selection)
{
    const struct entry_filter *filter = selection->filter;
    enum table first = first_table(selection);
    bool joined[TABLE_COUNT] = {
        [ENTRIES] = filter_names_repository(filter) || filter_names_key(filter) ||
                    filter_names_partitions(filter) || filter->run,
        [LOCATIONS] = filter_names_creation(filter),
        [ACCESSES] = filter->used_before != 0,
    };
    joined[selection->wanted] = true;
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
    if (way != BY_KEY && !filter_names_repository(filter))
        return;
    if (filter->repository && !filter->repository_name) {
        require_text(statement, way == BY_KEY ? "repository = ?" : "{unindexed}repository = ?",
                     filter->repository);
        return;
    }
    buffer_format(&statement->sql, " AND %srepository IN (SELECT id",
                  way == BY_KEY ? "" : "{unindexed}");
    statement_append_repositories(statement, filter);
    buffer_append_text(&statement->sql, ")");
}

/* Bounds on the id keep SQLite's walk on the table itself. Left alone it would sooner scan a narrow
 * index, and so visit the rows that it joins in no order. That on Cache Recency is meant for it. */
static void append_id_conditions(struct statement *statement, const struct selection *selection)
{
    const struct entry_filter *filter = selection->filter;
    bool is_in_id_order = selection->way == BY_WALK && selection->walked != ACCESSES;
    if (is_in_id_order || filter->least_id || filter->greatest_id)
        buffer_format(&statement->sql, " AND %s BETWEEN %" PRId64 " AND %" PRId64,
                      selection_id(selection), filter->least_id,
                      filter->greatest_id ? filter->greatest_id : INT64_MAX);
}

void statement_append_entries(struct statement *statement, const struct selection *selection)
{
    const struct entry_filter *filter = selection->filter;
    enum way way = selection->way;
    append_tables(statement, selection);
    append_repository_condition(statement, filter, way);
    append_key_conditions(statement, filter);
    require_text(statement, "version = ?", filter->version);
    require_text(statement, "scope = ?", filter->scope);
    require_text(statement, way == BY_RUN ? "run = ?" : "{unindexed}run = ?", filter->run);
    require_number(statement, "created_at > ?", filter->created_after);
    require_number(statement, "created_at < ?", filter->created_before);
    require_number(statement, "recency < ?", filter->used_before);
    append_id_conditions(statement, selection);
}
