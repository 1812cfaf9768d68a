/* Three things bound a wait. The server ends a statement that takes too long. A server that is
 * frozen cannot, and its kernel still acknowledges our packets, so we give up on silence a moment
 * later. Keepalives find a vanished peer while the connection is idle. */
#include "catalog/postgres/connection.h"

#include "base/authorities.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SILENCE_GRACE_MS = SECOND_MS,
    TUNING_MAX_BYTES = 1024,
};

/* A plan may be made while the tables are empty, when any plan looks as good as another.
 * Every statement is written for an index, so the planner is left nothing else to choose. */
static const char tuning_format[] =
    "SELECT set_config(name, setting, %s) FROM (VALUES"
    " ('statement_timeout', '%lld'),"
    " ('idle_in_transaction_session_timeout', '%lld')," /* a frozen replica's row locks */
    " ('plan_cache_mode', 'force_generic_plan'),"
    " ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'),"
    " ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'), ('enable_material', 'off'),"
    " ('max_parallel_workers_per_gather', '0'), ('jit', 'off')"
    ") AS tuning (name, setting)";

/* Later entries win, so a connection string may override our defaults. libpq skips NULL values. */
struct parameters {
    const char *names[16];
    const char *values[16];
    char port[8];
};

static bool verifies_in_full(const char *url)
{
    const char *mode = getenv("PGSSLMODE");
    PQconninfoOption *options = url ? PQconninfoParse(url, NULL) : NULL;
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (option->val && strcmp(option->keyword, "sslmode") == 0)
            mode = option->val;
    bool verifies = mode && strcmp(mode, "verify-full") == 0;
    PQconninfoFree(options);
    return verifies;
}

/* libpq trusts only a file of its own. Without one, the system's bundle serves, but only where the
 * host's name is checked: anyone can get some certificate from a public authority. */
static const char *default_authorities(const char *url)
{
    const char *home = getenv("HOME");
    char own_file[PATH_MAX];
    text_format(own_file, sizeof own_file, "%s/.postgresql/root.crt", home ? home : "");
    bool has_own_file = getenv("PGSSLROOTCERT") || access(own_file, F_OK) == 0;
    return verifies_in_full(url) && !has_own_file ? authorities_file() : NULL;
}

static void list_parameters(const struct settings *settings, enum postgres_server server,
                            struct parameters *parameters)
{
    const char *url = settings->db_postgres_url;
    const char *const pairs[COUNT_OF(parameters->names)][2] = {
        {"fallback_application_name", "actions-cached"},
        {"target_session_attrs", "read-write"},
        {"connect_timeout", "4"},
        {"keepalives_idle", "15"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "3"},
        {"tcp_user_timeout", "30000"},
        {"sslrootcert", default_authorities(url)},
        {"host", settings->db_postgres_host},
        {"port", settings->db_postgres_port ? parameters->port : NULL},
        {"user", settings->db_postgres_user},
        {"password", settings->db_postgres_password},
        {"dbname", url ? url : settings->db_postgres_database},
        {"client_encoding", "UTF8"},
        {"target_session_attrs", server == ANY_SERVER ? "any" : NULL},
    };
    text_format(parameters->port, sizeof parameters->port, "%d", (int)settings->db_postgres_port);
    for (size_t index = 0; index < COUNT_OF(pairs); index++) {
        parameters->names[index] = pairs[index][0];
        parameters->values[index] = pairs[index][1];
    }
}

/* An unescaped @ or / in a password moves the rest of it into the host or the port, which libpq's
 * messages would then show. */
static bool holds_stray_password(const PQconninfoOption *option)
{
    if (!option->val || !option->val[0])
        return false;
    if (strcmp(option->keyword, "host") == 0)
        return option->val[0] != '/' && strchr(option->val + 1, '@');
    return strcmp(option->keyword, "port") == 0 && option->val[strspn(option->val, "0123456789,")];
}

enum status postgres_check_settings(const struct settings *settings, struct error *error)
{
    if (!settings->db_postgres_url)
        return STATUS_OK;

    PQconninfoOption *options = PQconninfoParse(settings->db_postgres_url, NULL);
    bool is_sound = options != NULL;
    for (const PQconninfoOption *option = options; is_sound && option->keyword; option++)
        is_sound = !holds_stray_password(option);
    PQconninfoFree(options);
    if (!is_sound)
        return fail(error, STATUS_INVALID,
                    "DB_POSTGRES_URL must look like postgres://user:password@host:5432/database, "
                    "with any @, / or %% in the password percent-encoded and only libpq's options");
    return STATUS_OK;
}

bool postgres_is_running(const struct settings *settings)
{
    struct parameters parameters;

    list_parameters(settings, WRITABLE_SERVER, &parameters);
    PGPing answer =
        PQpingParams(parameters.names, parameters.values, settings->db_postgres_url != NULL);
    return answer == PQPING_OK || answer == PQPING_NO_ATTEMPT;
}

static enum status fail_with(struct postgres_connection *connection, enum postgres_fault fault,
                             const char *message, struct error *error)
{
    connection->fault = fault;
    return fail(error, STATUS_UNAVAILABLE, "postgres: %.*s", (int)strcspn(message, "\n"), message);
}

static enum status fail_as_lost(struct postgres_connection *connection, struct error *error)
{
    return fail_with(connection, FAULT_LOST, PQerrorMessage(connection->link), error);
}

static enum postgres_fault fault_of(const PGresult *result)
{
    static const struct {
        const char *state; /* the start of an SQLSTATE */
        enum postgres_fault fault;
    } faults[] = {
        {"40", FAULT_CONFLICT}, {"57014", FAULT_SLOW}, {"57", FAULT_LOST}, /* shutting down */
        {"08", FAULT_LOST},    /* also all that a pooler reports */
        {"25006", FAULT_LOST}, /* no longer the primary */
        {"25P03", FAULT_LOST}, /* we stalled in a transaction */
        {"0A000", FAULT_LOST}, /* a migration has outdated a prepared statement */
    };
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);

    if (!state)
        return FAULT_LOST;
    for (size_t index = 0; index < COUNT_OF(faults); index++)
        if (text_after(state, faults[index].state))
            return faults[index].fault;
    return FAULT_REFUSED;
}

/* Reads while it writes, so that a long pipeline cannot deadlock on full sockets. */
static enum status await_result(struct postgres_connection *connection, struct error *error)
{
    for (;;) {
        int unsent = PQflush(connection->link);
        if (unsent < 0 || PQstatus(connection->link) != CONNECTION_OK)
            return fail_as_lost(connection, error);
        if (!PQisBusy(connection->link))
            return STATUS_OK;

        struct pollfd watched = {PQsocket(connection->link), POLLIN | (unsent ? POLLOUT : 0), 0};
        int ready = poll(&watched, 1, (int)(connection->timeout_ms + SILENCE_GRACE_MS));
        if (ready == 0)
            return fail_with(connection, FAULT_SILENT, "the server does not answer", error);
        if ((ready < 0 && errno != EINTR) || !PQconsumeInput(connection->link))
            return fail_as_lost(connection, error);
    }
}

/* Takes the result. After one command fails, the server skips the rest. */
static enum status record(struct postgres_connection *connection, PGresult *result,
                          struct postgres_outcome *outcome, struct error *error)
{
    ExecStatusType type = PQresultStatus(result);

    PQclear(outcome->last);
    outcome->last = result;
    if (type != PGRES_COMMAND_OK && type != PGRES_TUPLES_OK) {
        const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

        return fail_with(connection, fault_of(result),
                         message ? message : PQresultErrorMessage(result), error);
    }
    outcome->succeeded++;
    return STATUS_OK;
}

enum status postgres_exchange(struct postgres_connection *connection,
                              struct postgres_outcome *outcome, struct error *error)
{
    enum status status = STATUS_OK;

    *outcome = (struct postgres_outcome){0};
    connection->queued = 0;
    if (connection->fault == FAULT_LOST || !PQpipelineSync(connection->link))
        return fail_as_lost(connection, error);

    while (connection->fault < FAULT_LOST) {
        if (await_result(connection, error) != STATUS_OK)
            return STATUS_UNAVAILABLE;

        PGresult *result = PQgetResult(connection->link); /* NULL parts one command from the next */
        bool is_end = result && PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        if (result && !is_end && status == STATUS_OK)
            status = record(connection, result, outcome, error);
        else
            PQclear(result);
        if (is_end)
            break;
    }
    return status;
}

void postgres_note_queued(struct postgres_connection *connection, int accepted)
{
    connection->queued++;
    if (!accepted)
        connection->fault = FAULT_LOST;
}

void postgres_queue(struct postgres_connection *connection, const char *sql)
{
    postgres_note_queued(connection,
                         PQsendQueryParams(connection->link, sql, 0, NULL, NULL, NULL, NULL, 0));
}

enum status postgres_execute(struct postgres_connection *connection, const char *sql,
                             struct error *error)
{
    struct postgres_outcome outcome;

    postgres_queue(connection, sql);
    enum status status = postgres_exchange(connection, &outcome, error);
    PQclear(outcome.last);
    return status;
}

/* A pooler greets its client with a process id of its own making. */
static enum status detect_pooler(struct postgres_connection *connection, struct error *error)
{
    struct postgres_outcome outcome;
    int64_t backend = 0;

    postgres_queue(connection, "SELECT pg_backend_pid()");
    enum status status = postgres_exchange(connection, &outcome, error);
    connection->is_behind_pooler = status != STATUS_OK || PQntuples(outcome.last) != 1 ||
                                   !parse_count(PQgetvalue(outcome.last, 0, 0), &backend) ||
                                   backend != PQbackendPID(connection->link);
    PQclear(outcome.last);
    return status;
}

static enum status tune(struct postgres_connection *connection, struct error *error)
{
    char tuning[TUNING_MAX_BYTES];
    long long timeout_ms = connection->usual_timeout_ms;

    REQUIRE(text_format(tuning, sizeof tuning, tuning_format,
                        connection->is_behind_pooler ? "true" : "false", timeout_ms,
                        2 * timeout_ms));
    connection->tuning = duplicate_text(tuning);
    return postgres_execute(connection, tuning, error);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static enum status greet(struct postgres_connection *connection, struct error *error)
{
    PGconn *link = connection->link;

    if (PQstatus(link) != CONNECTION_OK || PQsetnonblocking(link, 1) != 0 ||
        !PQenterPipelineMode(link))
        return fail_as_lost(connection, error);
    PQsetNoticeProcessor(link, ignore_notice, NULL);

    enum status status = detect_pooler(connection, error);
    return status == STATUS_OK ? tune(connection, error) : status;
}

enum status postgres_connect(const struct settings *settings, enum postgres_server server,
                             struct postgres_connection *connection, struct error *error)
{
    struct parameters parameters;
    int64_t timeout_ms = settings->db_postgres_timeout_seconds * SECOND_MS;

    list_parameters(settings, server, &parameters);
    *connection = (struct postgres_connection){
        .link = PQconnectdbParams(parameters.names, parameters.values,
                                  settings->db_postgres_url != NULL),
        .usual_timeout_ms = timeout_ms,
        .timeout_ms = timeout_ms,
    };
    enum status status = greet(connection, error);
    if (status != STATUS_OK)
        postgres_disconnect(connection);
    return status;
}

void postgres_disconnect(struct postgres_connection *connection)
{
    PQfinish(connection->link);
    free(connection->tuning);
}
