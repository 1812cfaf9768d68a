/* One SQLite connection and its prepared statements, for one thread at a time. */
#pragma once

#include "catalog/driver/sql.h"

enum sqlite_role {
    SQLITE_WRITER,
    SQLITE_READER,
};

struct sqlite_connection;

MUST_CHECK enum status sqlite_connect(struct driver *driver, enum sqlite_role role,
                                      struct sqlite_connection **connection, struct error *error);
void sqlite_disconnect(struct sqlite_connection *connection);

struct session *sqlite_begin_session(struct sqlite_connection *connection, struct error *error);
/* Rolls back what was left open. Returns the session's failure, or else `outcome`. */
enum status sqlite_end_session(struct sqlite_connection *connection, enum status outcome);

/* Ends the query, and gives the rows that the connection has changed since it was opened. */
int64_t sqlite_count_changes(struct sqlite_connection *connection);

/* Moves the log into the database, so that its space can be used again. */
void sqlite_checkpoint(struct sqlite_connection *connection);

/* The slots of struct driver_type. */
int64_t sqlite_start(struct session *session, const struct query *query);
bool sqlite_next_row(struct session *session);
int64_t sqlite_integer(struct session *session, int column);
struct bytes sqlite_bytes(struct session *session, int column);
