/* libmicrohttpd, and the connections that it holds.
 *
 * 1. A connection is either in a request, from its last header to its teardown, or waiting. Only
 *    its own thread changes which.
 * 2. libmicrohttpd's timeout counts from the last byte, so a client could trickle headers for ever.
 *    The listener's tick therefore cuts any connection that has been waiting too long.
 * 3. A connection leaves the list before its socket is closed, so under the lock the socket of a
 *    listed connection is its own. */
#include "http/server.h"

#include "base/limits.h"
#include "http/exchange.h"
#include "http/listener.h"

#include <gnutls/abstract.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

#define IN_REQUEST INT64_MAX

enum {
    /* Holds the headers and a piece of the body, and is wiped after every request: a smaller one
     * slows uploads, a larger one lookups. */
    POOL_BYTES = 64 * KIB,
    /* Only the pages in use take memory. */
    STACK_BYTES = 512 * KIB,

    /* Longer than Go and Rust clients keep an idle connection, so that they close first. */
    PATIENCE_MS = 2 * MINUTE_MS,
    /* For a transfer that stands still. A thread of libmicrohttpd 0.9.75 spins through the last
     * second of this, so idle connections, which are many, are cut by the tick before that. */
    STALL_SECONDS = PATIENCE_MS / SECOND_MS + 4,
    STILLNESS_MS = 1500, /* longer than from one tick to the next */
    CROWDED_PATIENCE_MS = 5 * SECOND_MS,
    /* A connection that was just opened or used may well have a request on the way. */
    DRAIN_PATIENCE_MS = 250,
    DRAIN_PAUSE_MS = 5,
    LINGER_MS = 30 * SECOND_MS,
};

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct connection {
    struct connection *prev, *next;
    int socket;
    struct certificate *certificate;
    _Atomic int64_t waiting_since; /* or IN_REQUEST */
    atomic_bool is_streaming;      /* a reply's body, from files */
    int64_t moved_at;              /* the tick's own */
    struct exchange exchange;
};

struct server {
    struct server_plan plan;
    struct offering offering;
    struct listener *listener;
    struct MHD_Daemon *daemon;
    atomic_bool winding_down;

    pthread_mutex_t lock;
    struct connection *connections;
    _Atomic int64_t admitted; /* those in the list, and those on their way to it */
};

static int64_t now(const struct server *server)
{
    return clock_now(server->plan.runtime->clock);
}

static struct connection *connection_of(struct MHD_Connection *handle)
{
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static struct connection *open_connection(struct server *server, struct MHD_Connection *handle)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->socket =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    connection->waiting_since = connection->moved_at = now(server);
    if (server->plan.tls)
        connection->certificate = tls_equip(
            server->plan.tls,
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
    exchange_open(&connection->exchange, &server->offering, handle);

    pthread_mutex_lock(&server->lock);
    DL_APPEND(server->connections, connection);
    pthread_mutex_unlock(&server->lock);
    return connection;
}

static void close_connection(struct server *server, struct connection *connection)
{
    pthread_mutex_lock(&server->lock);
    DL_DELETE(server->connections, connection);
    server->admitted--;
    pthread_mutex_unlock(&server->lock);

    exchange_close(&connection->exchange);
    certificate_release(connection->certificate);
    free(connection);
}

static void on_connection(void *server, struct MHD_Connection *handle, void **connection,
                          enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *connection = open_connection(server, handle);
    else
        close_connection(server, *connection);
}

static void *on_target(void *unused, const char *target, struct MHD_Connection *handle)
{
    (void)unused;
    exchange_set_target(&connection_of(handle)->exchange, target ? target : "");
    return NULL;
}

/* Runs once for the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **state)
{
    (void)version;
    struct server *server = context;
    struct connection *connection = *state;
    bool go_on;
    if (!connection) {
        *state = connection = connection_of(handle);
        connection->waiting_since = IN_REQUEST;
        go_on = exchange_begin(&connection->exchange, method, path);
    } else if (*piece_size > 0) {
        go_on = exchange_take_body(&connection->exchange, (struct bytes){piece, *piece_size});
        *piece_size = 0;
    } else {
        go_on = exchange_answer(&connection->exchange,
                                server->winding_down || listener_is_crowded(server->listener));
        connection->is_streaming = connection->exchange.course.response != NULL;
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

static void on_completed(void *server, struct MHD_Connection *handle, void **state,
                         enum MHD_RequestTerminationCode outcome)
{
    (void)handle;
    struct connection *connection = *state;
    if (!connection)
        return;
    connection->is_streaming = false;
    bool still_sending =
        exchange_end(&connection->exchange, outcome == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    connection->waiting_since = now(server);
    if (still_sending)
        linger(connection->socket);
}

static bool has_room(void *context)
{
    const struct server *server = context;
    return server->admitted < server->plan.connection_limit;
}

static void admit(void *context, int socket, const struct sockaddr *peer, socklen_t peer_size)
{
    struct server *server = context;
    server->admitted++;
    if (MHD_add_connection(server->daemon, socket, peer, peer_size) != MHD_YES)
        server->admitted--;
}

/* If a file is truncated under sendfile, libmicrohttpd sends no bytes over and over, and takes that
 * for activity. So the kernel is asked, and with no answer the body counts as moving. */
static bool stands_still(struct connection *connection, int64_t time)
{
    struct tcp_info facts = {0};
    if (connection->is_streaming)
        getsockopt(connection->socket, IPPROTO_TCP, TCP_INFO, &facts, &(socklen_t){sizeof facts});
    if (facts.tcpi_last_data_sent < STILLNESS_MS)
        connection->moved_at = time;
    return time - connection->moved_at >= PATIENCE_MS;
}

static void cut_idle_connections(void *context)
{
    struct server *server = context;
    int64_t patience = listener_is_crowded(server->listener) ? CROWDED_PATIENCE_MS : PATIENCE_MS;
    int64_t time = now(server);

    pthread_mutex_lock(&server->lock);
    struct connection *connection;
    DL_FOREACH (server->connections, connection)
        if (connection->waiting_since <= time - patience || stands_still(connection, time))
            shutdown(connection->socket, SHUT_RDWR);
    pthread_mutex_unlock(&server->lock);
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
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_target, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, server},
        {MHD_OPTION_CONNECTION_LIMIT, INT_MAX, NULL}, /* the listener keeps ours */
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

enum status server_open(const struct server_plan *plan, struct server **server, struct error *error)
{
    static const struct listener_type listener_type = {has_room, admit, cut_idle_connections};
    struct server *opened = allocate(sizeof *opened);
    opened->plan = *plan;
    opened->offering = (struct offering){plan->tables, plan->context, plan->runtime->log,
                                         plan->runtime->metrics, plan->tls != NULL};
    pthread_mutex_init(&opened->lock, NULL);

    enum status status =
        listener_open(plan->host, plan->port, &listener_type, opened, &opened->listener, error);
    if (status == STATUS_OK) {
        opened->daemon = start_daemon(opened);
        if (!opened->daemon)
            status = fail(error, STATUS_UNAVAILABLE, "cannot start libmicrohttpd");
    }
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

static size_t count_in_use(struct server *server)
{
    int64_t cutoff = now(server) - DRAIN_PATIENCE_MS;
    pthread_mutex_lock(&server->lock);
    int64_t count = server->admitted;
    const struct connection *connection;
    DL_FOREACH (server->connections, connection)
        count -= connection->waiting_since <= cutoff;
    pthread_mutex_unlock(&server->lock);
    return (size_t)count;
}

size_t server_drain(struct server *server, int64_t deadline_ms)
{
    server_wind_down(server);
    listener_stop(server->listener);
    size_t in_use = count_in_use(server);
    for (; in_use > 0 && monotonic_ms() < deadline_ms; in_use = count_in_use(server))
        sleep_ms(DRAIN_PAUSE_MS);
    return in_use;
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
    pthread_mutex_destroy(&server->lock);
    free(server);
}
