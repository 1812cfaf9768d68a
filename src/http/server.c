/* The server is one libmicrohttpd daemon, which gives each connection a thread. The listener
 * accepts clients and hands them to the daemon, whose callbacks here drive an exchange for each
 * request.
 *
 * The library's timeout counts from the last byte, so a client could trickle a request for ever.
 * The callbacks therefore note how long each connection has waited for its client, and the
 * listener's tick closes those that are too slow. */
#include "http/server.h"

#include "base/limits.h"
#include "http/connections.h"
#include "http/exchange.h"
#include "http/listener.h"

#include <gnutls/abstract.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>

enum {
    /* Holds the headers and pieces of the body. The library zeroes all of it after each request, so
     * a larger one slows lookups. */
    POOL_BYTES = HEADERS_MAX_BYTES + 8 * KIB,
    STACK_BYTES = 512 * KIB, /* only the pages in use take memory */
    /* For a transfer that has stalled. In version 0.9.75 a thread spins through the last second of
     * this timeout, so the tick closes idle connections before then. */
    STALL_SECONDS = IDLE_TIMEOUT_MS / SECOND_MS + 4,
    /* A connection that was just opened or used may well have a request on the way. */
    DRAIN_IDLE_MS = 250,
    DRAIN_PAUSE_MS = 5,
    LINGER_MS = 30 * SECOND_MS,
};

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct server {
    struct server_plan plan;
    struct listener *listener;
    struct MHD_Daemon *daemon;
    struct connections connections;
    struct body_budget body_budget;
    atomic_bool winding_down;
};

static struct connection *connection_of(struct MHD_Connection *handle)
{
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *context, struct MHD_Connection *handle, void **socket_context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct server *server = context;
    struct connection *connection = *socket_context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        /* Version 1.0.1 skips on_completed when a chunk's size line outgrows the pool. */
        if (connection->exchange)
            exchange_free(connection->exchange);
        certificate_release(connection->certificate);
        connections_remove(&server->connections, connection);
        return;
    }
    int socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    *socket_context = connection = connections_add(&server->connections, socket);
    if (server->plan.tls)
        connection->certificate = tls_assign_certificate(
            server->plan.tls,
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
}

/* The library passes the result to on_request and on_completed. */
static void *on_target(void *context, const char *target, struct MHD_Connection *handle)
{
    struct server *server = context;
    struct connection *connection = connection_of(handle);
    connection->exchange =
        exchange_create(&server->plan, &server->body_budget, handle, target ? target : "");
    return connection->exchange;
}

static void start_waiting(const struct server *server, struct connection *connection,
                          const struct exchange *exchange)
{
    connection->waiting_since = clock_now(server->connections.clock);
    connection->is_authenticated = exchange->request.is_authenticated;
    connection->holds_body_budget = exchange->budget_bytes > 0;
    connection->job_tag = exchange->request.job_tag;
}

/* Runs once for the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **state)
{
    (void)version;
    struct server *server = context;
    struct connection *connection = connection_of(handle);
    struct exchange *exchange = *state;
    bool go_on;
    if (!connection->is_in_request) {
        connection->waiting_since = NOT_WAITING;
        connection->is_in_request = true;
        go_on = exchange_begin(exchange, method, path);
        start_waiting(server, connection, exchange);
    } else if (*piece_size > 0) {
        go_on = exchange_take_body(exchange, (struct bytes){piece, *piece_size});
        *piece_size = 0;
        if (exchange->budget_bytes > 0 && !connection->holds_body_budget)
            start_waiting(server, connection, exchange);
    } else {
        connection->waiting_since = NOT_WAITING;
        go_on = exchange_answer(exchange,
                                server->winding_down || listener_is_crowded(server->listener));
        start_waiting(server, connection, exchange);
    }
    return go_on ? MHD_YES : MHD_NO;
}

/* Closing a socket with bytes unread resets it, and a client that is still sending would get the
 * reset in place of its refusal. So end our side, and drop what it sends until it hangs up. */
static void linger(int socket)
{
    shutdown(socket, SHUT_WR);
    char dropped[16 * KIB];
    int64_t deadline = monotonic_ms() + LINGER_MS;
    for (int64_t left = LINGER_MS; left > 0; left = deadline - monotonic_ms())
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)left) <= 0 ||
            recv(socket, dropped, sizeof dropped, 0) <= 0)
            return;
}

static void on_completed(void *context, struct MHD_Connection *handle, void **state,
                         enum MHD_RequestTerminationCode outcome)
{
    const struct server *server = context;
    struct connection *connection = connection_of(handle);
    struct exchange *exchange = *state;
    bool delivered = outcome == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    bool may_be_sending = delivered && exchange->body_unread;
    connection->holds_body_budget = false;
    exchange_report(exchange, delivered);
    exchange_free(exchange);
    connection->exchange = NULL;
    connection->waiting_since = clock_now(server->connections.clock);
    connection->is_in_request = false;
    if (may_be_sending)
        linger(connection->socket);
}

/* libmicrohttpd will not start TLS without a source of certificates. This one is never asked,
 * since each session is given its own credentials. */
static int no_certificate(gnutls_session_t session, const gnutls_datum_t *authorities,
                          int authority_count, const gnutls_pk_algorithm_t *algorithms,
                          int algorithm_count, struct gnutls_pcert_st **chain,
                          unsigned *chain_length, gnutls_privkey_t *key)
{
    (void)session, (void)authorities, (void)authority_count, (void)algorithms;
    (void)algorithm_count, (void)chain, (void)chain_length, (void)key;
    return -1;
}

static struct MHD_Daemon *start_daemon(struct server *server)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_target, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, server},
        {MHD_OPTION_CONNECTION_LIMIT, INT_MAX, NULL}, /* has_room applies ours */
        {MHD_OPTION_CONNECTION_TIMEOUT, STALL_SECONDS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, POOL_BYTES, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, STACK_BYTES, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     MHD_USE_NO_LISTEN_SOCKET;
    if (!server->plan.tls)
        return MHD_start_daemon(flags, 0, NULL, NULL, on_request, server, MHD_OPTION_ARRAY, options,
                                MHD_OPTION_END);
    return MHD_start_daemon(flags | MHD_USE_TLS, 0, NULL, NULL, on_request, server,
                            MHD_OPTION_ARRAY, options, MHD_OPTION_HTTPS_PRIORITIES, TLS_PRIORITIES,
                            MHD_OPTION_HTTPS_CERT_CALLBACK, no_certificate, MHD_OPTION_END);
}

static bool has_room(void *context)
{
    const struct server *server = context;
    return server->connections.count < server->plan.connection_limit;
}

static void admit(void *context, int socket, const struct sockaddr *peer, socklen_t peer_size)
{
    struct server *server = context;
    server->connections.count++;
    if (MHD_add_connection(server->daemon, socket, peer, peer_size) != MHD_YES)
        server->connections.count--;
}

static void tick(void *context)
{
    struct server *server = context;
    struct shortage shortage = {listener_is_crowded(server->listener),
                                body_budget_ran_short(&server->body_budget)};
    connections_close_slow(&server->connections, shortage);
    if (shortage.of_connections)
        connections_close_surplus(&server->connections);
}

enum status server_open(const struct server_plan *plan, struct server **server, struct error *error)
{
    static const struct listener_type listener_type = {has_room, admit, tick};
    struct server *opened = allocate(sizeof *opened);
    opened->plan = *plan;
    opened->body_budget = (struct body_budget)BODY_BUDGET_INITIALIZER;
    opened->connections.clock = plan->runtime->clock;
    pthread_mutex_init(&opened->connections.lock, NULL);

    enum status status =
        listener_open(plan->host, plan->port, &listener_type, opened, &opened->listener, error);
    if (status == STATUS_OK && !(opened->daemon = start_daemon(opened)))
        status = fail(error, STATUS_UNAVAILABLE, "cannot start libmicrohttpd");
    if (status == STATUS_OK)
        *server = opened;
    else
        server_close(opened);
    return status;
}

void server_start(struct server *server)
{
    listener_start(server->listener);
}

int server_port(const struct server *server)
{
    return listener_port(server->listener);
}

void server_wind_down(struct server *server)
{
    server->winding_down = true;
}

/* While a replica stops, a proxy tries its idle connections one by one, as each reply closes
 * another. So reading stops only once no connection has been used or has ended for a while. */
size_t server_drain(struct server *server, int64_t deadline_ms)
{
    struct connections *connections = &server->connections;
    server_wind_down(server);
    listener_stop(server->listener);

    int64_t active_at = 0;
    int64_t earlier_count = 0;
    while (connections->count > 0 && monotonic_ms() < deadline_ms) {
        int64_t count = connections->count;
        if (count != earlier_count || connections_in_use(connections, DRAIN_IDLE_MS) > 0)
            active_at = monotonic_ms();
        else if (monotonic_ms() - active_at >= DRAIN_IDLE_MS)
            connections_stop_reading(connections);
        earlier_count = count;
        tick(server);
        sleep_ms(DRAIN_PAUSE_MS);
    }
    return connections_in_use(connections, DRAIN_IDLE_MS);
}

void server_close(struct server *server)
{
    if (!server)
        return;
    if (server->daemon) {
        listener_stop(server->listener);
        MHD_stop_daemon(server->daemon);
    }
    listener_close(server->listener);
    pthread_mutex_destroy(&server->connections.lock);
    free(server);
}
