/* Arguments and results in Postgres's binary format. */
#pragma once

#include "catalog/driver/driver.h"

#include <libpq-fe.h>

enum {
    POSTGRES_MAX_PARAMETERS = 32,
    POSTGRES_BINARY = 1,
};

/* As libpq takes them. Ready when zeroed; borrows from the query. */
struct postgres_arguments {
    int count;
    Oid types[POSTGRES_MAX_PARAMETERS];
    const char *values[POSTGRES_MAX_PARAMETERS];
    int sizes[POSTGRES_MAX_PARAMETERS];
    int formats[POSTGRES_MAX_PARAMETERS];
    uint64_t integers[POSTGRES_MAX_PARAMETERS];
    struct buffer arrays;
};

void postgres_encode(const struct query *query, struct postgres_arguments *arguments);
/* Every set of queries that have one statement. Each parameter is an array, and two more follow:
 * the subscripts of each query's first set, and of its last. The caller frees `arrays`. */
void postgres_encode_together(const struct query *queries, size_t count,
                              struct postgres_arguments *arguments);

/* A boolean, an integer of any width, or the whole part of a numeric. NULL is 0. */
int64_t postgres_decode_integer(const PGresult *rows, int row, int column);
