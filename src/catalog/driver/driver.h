/* What SQLite and Postgres each supply. Statements are written once, with parameters $1, $2...
 * and these fragments, which a driver replaces:
 *
 *   {now}           the database's clock in milliseconds, or the runtime's if that is stepped
 *   {for_update}    locks the selected rows against all other lockers
 *   {for_share}     locks them against {for_update} and writers
 *   {skip_locked}   after either: passes over rows that others have locked, instead of waiting
 *   {greatest}      the name of the function that gives the larger of two values
 *   {least}         likewise, the smaller
 *   {bytes}         the type of a byte string, ordered as memcmp orders
 *   {bytewise}      after a column of text: order it as memcmp orders
 *   {serial_key}    an integer primary key that rises and is never reused
 *   {integer_key}   an integer primary key that the statement supplies
 *   {clustered}     after CREATE TABLE: keep the rows in the primary key's index, if possible
 *   {unindexed}     before a column: use no index for it, where the planner has no statistics
 *   {returning_number}  ends a QUERY_NUMBERED
 *   {lock_schema}   a statement that makes replicas migrate one at a time
 *
 * Columns are BIGINT, TEXT or {bytes}; results may also be of the narrower integer types and of
 * the type that sum() gives. Transactions see at least READ COMMITTED. */
#pragma once

#include "base/buffer.h"
#include "base/runtime.h"

enum value_type {
    VALUE_INTEGER,
    VALUE_TEXT,
    VALUE_BYTES,
};

/* An argument. A parameter has the same type each time its statement runs. */
struct value {
    enum value_type type;
    int64_t integer;
    struct bytes bytes;
};

enum query_mode {
    QUERY_ONCE,
    QUERY_DEFERRED, /* once, in a transaction, and nothing is read: it may travel with the next */
    QUERY_NUMBERED, /* an INSERT of one row, whose `number` comes as a row or else as the result */
    QUERY_UNPREPARED, /* once, and the text is not a constant */
    QUERY_FIRST, /* a SELECT, for each set of arguments until one gives a row, in one round trip */
};

struct query {
    const char *sql; /* its address identifies a prepared statement */
    enum query_mode mode;
    const struct value *arguments; /* must last until the rows have been read */
    size_t width;                  /* arguments in a set */
    size_t set_count;              /* 1, unless the mode is QUERY_FIRST */
};

struct driver;

/* One connection, for the length of one piece of work. It runs one query at a time: starting the
 * next ends the last. The first failure sticks, and nothing is asked of the driver after it. */
struct session {
    struct driver *driver;
    enum status status;
    struct error *error;
};

/* Any status but STATUS_OK, its own or the session's, rolls a transaction back. Work may run on
 * another thread, and again after a conflict or a lost connection, even one lost during COMMIT:
 * so it sets all of its outputs each time, and a second run must be harmless. */
typedef enum status session_work(struct session *session, void *context);

/* A whole read that is one QUERY_FIRST. */
struct finding {
    struct query query;
    /* Called once if there is a row, perhaps on another thread. It starts no query. */
    void (*read_row)(struct session *session, void *context);
    void *context;
    bool is_brief; /* so that others may be made to wait for it */
};

enum work_kind {
    WORK_READ,          /* no transaction; each statement sees every commit before it */
    WORK_WRITE,         /* one transaction */
    WORK_PATIENT_READ,  /* the same, but waits up to 30 seconds for a database that is down */
    WORK_PATIENT_WRITE, /* likewise */
    /* A read that a download needs. It also runs on a database that takes no writes. That may be
     * out of date, so what it does not find is STATUS_UNAVAILABLE. */
    WORK_READ_ANYWHERE,
};

struct driver_type {
    bool is_shared; /* other hosts may use the same database */

    /* Returns the session's failure if there was one, else the work's own status. */
    enum status (*run)(struct driver *driver, enum work_kind kind, session_work *work,
                       void *context, struct error *error);
    /* Runs a brief finding along with other threads', in a statement that starts after the call.
     * NULL if that would save nothing. */
    enum status (*find)(struct driver *driver, const struct finding *finding, struct error *error);
    /* Failures go to session->status and session->error. Unless deferred, a statement that gives no
     * rows has run when this returns, and the result is the number of rows that it changed. */
    int64_t (*start)(struct session *session, const struct query *query);
    bool (*next_row)(struct session *session);
    /* NULL reads as 0 or as no bytes. Bytes last until the next row. */
    int64_t (*integer)(struct session *session, int column);
    struct bytes (*bytes)(struct session *session, int column);
    void (*close)(struct driver *driver);
};

/* A driver's own structure starts with this one. */
struct driver {
    const struct driver_type *type;
    const struct runtime *runtime;
};

struct fragment {
    const char *name; /* with its braces */
    const char *text;
};

/* Appends `sql` with its fragments replaced, and with `parameter_prefix` in place of each $. */
void sql_expand(const char *sql, const struct fragment *fragments, size_t fragment_count,
                const char *parameter_prefix, struct buffer *expanded);

MUST_CHECK enum status sqlite_open(const struct runtime *runtime, struct driver **driver,
                                   struct error *error);
MUST_CHECK enum status postgres_open(const struct runtime *runtime, struct driver **driver,
                                     struct error *error);
