/* Runs work on one Postgres connection, once, and remembers the statements prepared on it. */
#pragma once

#include "catalog/driver/driver.h"
#include "catalog/postgres/connection.h"

struct postgres_session {
    struct session base;
    struct postgres_connection connection;
    struct postgres_statement *statements;
    const char *last_sql;
    int64_t planned_at; /* when their plans were last discarded, by the monotonic clock */
    enum {
        TRANSACTION_NONE,
        TRANSACTION_WANTED, /* BEGIN will travel with the first statement */
        TRANSACTION_BEGUN,
    } transaction;
    PGresult *rows;
    int row;
};

MUST_CHECK enum status postgres_session_open(struct driver *driver, enum postgres_server server,
                                             struct postgres_session **session,
                                             struct error *error);
void postgres_session_close(struct postgres_session *session);

/* Afterwards session->connection.fault says whether a failure was the database's, and which. */
MUST_CHECK enum status postgres_session_run(struct postgres_session *session, bool in_transaction,
                                            session_work *work, void *context, struct error *error);

/* Runs queries of mode QUERY_FIRST that differ only in their sets as one statement. Each gives at
 * most one row, and the rows come in any order. */
int64_t postgres_start_together(struct postgres_session *session, const struct query *query,
                                size_t query_count);
/* The index of the query that the current row answers. */
size_t postgres_answered_query(struct postgres_session *session);

/* As struct driver_type describes them. */
int64_t postgres_start(struct session *base, const struct query *query);
bool postgres_next_row(struct session *base);
int64_t postgres_integer(struct session *base, int column);
struct bytes postgres_bytes(struct session *base, int column);
