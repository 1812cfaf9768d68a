/* One libpq connection in pipeline mode: commands are queued, then travel in one round trip. No
 * wait on it is unbounded. For one thread at a time. */
#pragma once

#include "base/settings.h"

#include <libpq-fe.h>

/* What went wrong, as far as it decides what to do next. */
enum postgres_fault {
    FAULT_NONE,
    FAULT_REFUSED,  /* and would be again */
    FAULT_CONFLICT, /* a deadlock: run the work again */
    FAULT_SLOW,     /* the server gave up on the statement */
    FAULT_LOST,     /* the connection is of no more use, but a new one may be */
    FAULT_SILENT,   /* the server does not answer */
};

enum postgres_server {
    WRITABLE_SERVER,
    ANY_SERVER,
};

struct postgres_connection {
    PGconn *link;
    /* Behind a pooler, each transaction may meet another backend: nothing may be left in one. */
    bool is_behind_pooler;
    char *tuning; /* the statement that sets our parameters, for the session or the transaction */
    int64_t usual_timeout_ms;
    int64_t timeout_ms;
    size_t queued;
    enum postgres_fault fault;
};

struct postgres_outcome {
    size_t succeeded; /* how many commands, from the first on */
    PGresult *last;   /* the caller clears it, in every case */
};

/* Refuses settings that libpq cannot read, without quoting them. */
MUST_CHECK enum status postgres_check_settings(const struct settings *settings,
                                               struct error *error);
/* After a failed connection: whether the server is running, so that waiting would not help. */
bool postgres_is_running(const struct settings *settings);

/* Only a connection that succeeded needs postgres_disconnect. */
MUST_CHECK enum status postgres_connect(const struct settings *settings,
                                        enum postgres_server server,
                                        struct postgres_connection *connection,
                                        struct error *error);
void postgres_disconnect(struct postgres_connection *connection);

/* Queues a command that has no parameters. */
void postgres_queue(struct postgres_connection *connection, const char *sql);
/* Accounts for a command that the caller queued: `accepted` is what the PQsend function gave. */
void postgres_note_queued(struct postgres_connection *connection, int accepted);
/* Sends all that is queued and reads every reply. A failure also sets connection->fault. */
MUST_CHECK enum status postgres_exchange(struct postgres_connection *connection,
                                         struct postgres_outcome *outcome, struct error *error);
/* Both, for a command whose result says nothing. */
MUST_CHECK enum status postgres_execute(struct postgres_connection *connection, const char *sql,
                                        struct error *error);
