/* How the catalog's own files run statements. After a failure every call does nothing and finds no
 * row, so a piece of work reads straight through; the driver then reports that failure. */
#pragma once

#include "base/payload.h"
#include "catalog/catalog.h"
#include "catalog/driver/driver.h"

struct catalog {
    struct driver *driver;
    struct installation installation;
    struct keyring *keyring;
};

#define INTEGER(number) ((struct value){.type = VALUE_INTEGER, .integer = (int64_t)(number)})
#define TEXT(text) ((struct value){.type = VALUE_TEXT, .bytes = bytes_of_text(text)})
#define BYTES(run) ((struct value){.type = VALUE_BYTES, .bytes = (run)})

#define SQL_ARGUMENTS(...) \
    (const struct value[]){__VA_ARGS__}, COUNT_OF(((const struct value[]){__VA_ARGS__}))

/* Runs a constant statement. Gives the number of rows changed, if it returns none. */
#define sql_run(session, sql, ...) \
    sql_start(session, &(struct query){sql, QUERY_ONCE, SQL_ARGUMENTS(__VA_ARGS__), 1})
/* Queues it, in a transaction, so that any number of writes take one round trip. A failure may show
 * only at a later statement or at the commit. */
#define sql_write(session, sql, ...) \
    (void)sql_start(session, &(struct query){sql, QUERY_DEFERRED, SQL_ARGUMENTS(__VA_ARGS__), 1})
/* Runs it, and moves to its first row if there is one. */
#define sql_find(session, sql, ...) (sql_run(session, sql, __VA_ARGS__), sql_next(session))
/* Inserts one row into a table whose {serial_key} is `number`, and gives that number. */
#define sql_insert(session, sql, ...)                                              \
    sql_result(session, &(struct query){sql " {returning_number}", QUERY_NUMBERED, \
                                        SQL_ARGUMENTS(__VA_ARGS__), 1})

/* The first column of the first row, or else what sql_start gives. */
int64_t sql_result(struct session *session, const struct query *query);
int64_t sql_start(struct session *session, const struct query *query);
void sql_run_bare(struct session *session, const char *sql);

bool sql_next(struct session *session);
int64_t sql_integer(struct session *session, int column);
/* Lasts until the next row. */
struct bytes sql_bytes(struct session *session, int column);
/* Copies a column of text or bytes, and terminates it. */
void sql_text(struct session *session, int column, char *text, size_t capacity);
struct location_id sql_location_id(struct session *session, int column);

/* Ends a piece of work with this status, unless the database failed first. */
#define sql_fail(session, result, ...)                  \
    ((session)->status != STATUS_OK ? (session)->status \
                                    : fail((session)->error, result, __VA_ARGS__))

MUST_CHECK enum status catalog_run(struct catalog *catalog, enum work_kind kind, session_work *work,
                                   void *context, struct error *error);
/* A download that fails after its hit may fail a build. So this read takes a database that is
 * read-only, and waits for one that is down. */
MUST_CHECK enum status catalog_read_for_download(struct catalog *catalog, session_work *work,
                                                 void *context, struct error *error);

/* Succeeds whether or not there is a row. */
MUST_CHECK enum status catalog_find(struct catalog *catalog, const struct finding *finding,
                                    struct error *error);

/* Whole pieces of work that are one constant statement. `result`, which may be NULL, gets the
 * first column of the first row, or else the number of rows changed. */
#define catalog_run_statement(catalog, kind, result, error, sql, ...)                          \
    catalog_run_query(catalog, kind,                                                           \
                      &(struct query){sql, QUERY_ONCE, SQL_ARGUMENTS(__VA_ARGS__), 1}, result, \
                      error)
MUST_CHECK enum status catalog_run_query(struct catalog *catalog, enum work_kind kind,
                                         const struct query *query, int64_t *result,
                                         struct error *error);
