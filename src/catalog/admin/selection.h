/* Statements that select Cache Entries by a filter. They are put together from constant pieces;
 * users' text is only ever an argument. */
#pragma once

#include "catalog/driver/sql.h"
#include "catalog/entries.h"

enum {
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

struct selection {
    const struct entry_filter *filter;
    enum way way;
    enum table walked; /* if the way is BY_WALK */
    enum table wanted; /* whose columns the statement reads */
};

/* It points into itself, so it must not be moved. */
struct statement {
    struct buffer sql;
    struct value arguments[STATEMENT_MAX_ARGUMENTS];
    size_t argument_count;
    char sql_space[STATEMENT_MAX_BYTES];
    char range_end_space[KEY_MAX_BYTES + 2];
};

void statement_begin(struct statement *statement, const char *sql);
/* Each appends FROM and WHERE. The first heeds only the filter's repository. */
void statement_append_repositories(struct statement *statement, const struct entry_filter *filter);
void statement_append_entries(struct statement *statement, const struct selection *selection);
void statement_run(struct session *session, const struct statement *statement);

/* The column that holds the id of a selected entry. */
const char *selection_id(const struct selection *selection);

static inline bool filter_names_repository(const struct entry_filter *filter)
{
    return filter->repository || filter->repository_name;
}

static inline bool filter_names_key(const struct entry_filter *filter)
{
    return filter->key || filter->prefix;
}

static inline bool filter_names_partitions(const struct entry_filter *filter)
{
    return filter->scope || filter->version;
}

static inline bool filter_names_creation(const struct entry_filter *filter)
{
    return filter->created_after || filter->created_before;
}
