/* One connection, run by libmicrohttpd.
 *
 * 1. The library runs a daemon on one thread at a time, and a route that waits stops that daemon.
 *    So each connection has a daemon to itself, which moves between threads with it.
 * 2. A lane starts only brief requests. Any other is suspended before its route starts. From then
 *    to its teardown the connection has a thread of its own, as it has while it waits for the body
 *    of a brief request or for room for the reply.
 * 3. A connection is either in a request, from its last header to its teardown, or waiting. */
#include "http/connection.h"

#include "base/limits.h"

#include <gnutls/abstract.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    /* Holds the headers, the library's list of them, and pieces of the body. Wiping it after every
     * request also empties the processor's cache, so it is no larger than it must be. */
    POOL_BYTES = HEADERS_MAX_BYTES + 8 * KIB,
    /* For a transfer that stands still. The server cuts idle connections before this. */
    STALL_SECONDS = PATIENCE_MS / SECOND_MS + 4,
    /* One request that needs a thread is mostly followed by another. */
    KEEP_THREAD_MS = 250,
    LINGER_MS = 30 * SECOND_MS,
    /* Far more than the reads between two pieces of a body. */
    MOST_FRUITLESS_RUNS = 1000,
};

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

static void note_opened(struct connection *connection, struct MHD_Connection *handle)
{
    struct server *server = connection->server;
    connection->handle = handle;
    connection->waiting_since = connection->moved_at = server_now(server);
    if (server->plan.tls) {
        connection->handshake =
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
        connection->certificate = tls_equip(server->plan.tls, connection->handshake);
    }
    exchange_open(&connection->exchange, &server->offering, handle);

    pthread_mutex_lock(&server->lock);
    DL_APPEND(server->connections, connection);
    pthread_mutex_unlock(&server->lock);
}

static void note_closed(struct connection *connection)
{
    struct server *server = connection->server;
    pthread_mutex_lock(&server->lock);
    DL_DELETE(server->connections, connection);
    pthread_mutex_unlock(&server->lock);
    connection->handle = NULL;
}

static void on_connection(void *connection, struct MHD_Connection *handle, void **unused,
                          enum MHD_ConnectionNotificationCode event)
{
    (void)unused;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        note_opened(connection, handle);
    else
        note_closed(connection);
}

static void *on_target(void *context, const char *target, struct MHD_Connection *handle)
{
    (void)handle;
    struct connection *connection = context;
    exchange_set_target(&connection->exchange, target ? target : "");
    return NULL;
}

static bool is_in_request(const struct connection *connection)
{
    return connection->waiting_since == IN_REQUEST;
}

/* After a suspension, the library shows the headers again. */
static bool take_headers(struct connection *connection, const char *method, const char *path)
{
    connection->is_brief = exchange_route(&connection->exchange, method, path);
    if (!connection->is_brief && !connection->has_thread) {
        connection->is_suspended = true;
        MHD_suspend_connection(connection->handle);
        return true;
    }
    connection->waiting_since = IN_REQUEST;
    return exchange_begin(&connection->exchange);
}

static bool answer(struct connection *connection)
{
    const struct server *server = connection->server;
    bool is_queued = exchange_answer(&connection->exchange,
                                     server->winding_down || listener_is_crowded(server->listener));
    connection->is_streaming = connection->exchange.course.response != NULL;
    return is_queued;
}

/* Runs once for the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **state)
{
    (void)handle, (void)version, (void)state;
    struct connection *connection = context;
    connection->fruitless_runs = 0;
    bool go_on;
    if (!is_in_request(connection)) {
        go_on = take_headers(connection, method, path);
    } else if (*piece_size > 0) {
        go_on = exchange_take_body(&connection->exchange, (struct bytes){piece, *piece_size});
        *piece_size = 0;
    } else {
        go_on = answer(connection);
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
    (void)handle, (void)state;
    struct connection *connection = context;
    if (!is_in_request(connection))
        return;
    connection->is_streaming = false;
    bool still_sending =
        exchange_end(&connection->exchange, outcome == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    connection->waiting_since = server_now(connection->server);
    if (!connection->is_brief)
        connection->keeps_thread_until = monotonic_ms() + KEEP_THREAD_MS;
    if (still_sending)
        linger(connection->socket);
}

static bool is_ready(const struct connection *connection, short events)
{
    return poll(&(struct pollfd){connection->socket, events, 0}, 1, 0) > 0;
}

/* Setting this option, even to the value that it has, wakes whoever watches the socket. */
void connection_remind(const struct connection *connection, short events)
{
    int mark;
    socklen_t size = sizeof mark;
    if (is_ready(connection, events) &&
        getsockopt(connection->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &mark, &size) == 0)
        setsockopt(connection->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &mark, size);
}

static bool awaits_body(const struct connection *connection)
{
    return is_in_request(connection) && !connection->exchange.course.code;
}

/* Whether the library has work in hand, which no event will announce. All through a handshake it
 * says that it has, so then the socket is asked. */
static bool has_work(struct connection *connection)
{
    if (connection->handshake && tls_is_established(connection->handshake))
        connection->handshake = NULL;
    if (connection->handshake)
        return is_ready(connection,
                        gnutls_record_get_direction(connection->handshake) ? POLLOUT : POLLIN);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    return MHD_get_timeout(connection->daemon, &wait_ms) == MHD_YES && wait_ms == 0;
}

/* A chunk's size line that fills the pool leaves the library with work that it can never do. */
static bool is_jammed(struct connection *connection)
{
    return awaits_body(connection) && has_work(connection) &&
           ++connection->fruitless_runs > MOST_FRUITLESS_RUNS;
}

/* False once the connection is over. */
static bool run(struct connection *connection, int wait_ms)
{
    return MHD_run_wait(connection->daemon, wait_ms) == MHD_YES && connection->handle &&
           !is_jammed(connection);
}

static enum need take_turn(struct rider *rider)
{
    struct connection *connection = (struct connection *)rider;
    connection->has_thread = false;
    do {
        if (!run(connection, 0))
            return NEED_END;
    } while (!connection->is_suspended && has_work(connection));

    if (!connection->is_suspended)
        return is_in_request(connection) ? NEED_THREAD : NEED_EVENT;
    connection->is_suspended = false;
    MHD_resume_connection(connection->handle);
    return NEED_THREAD;
}

static enum need run_alone(struct rider *rider)
{
    struct connection *connection = (struct connection *)rider;
    connection->has_thread = true;
    /* Aborted uploads would pile up, each with its thread, if they waited for the server's tick. */
    if (awaits_body(connection) && !has_work(connection))
        connection_remind(connection, POLLRDHUP);
    if (!run(connection, is_in_request(connection) ? -1 : KEEP_THREAD_MS))
        return NEED_END;
    return is_in_request(connection) || monotonic_ms() < connection->keeps_thread_until ||
                   has_work(connection)
               ? NEED_THREAD
               : NEED_EVENT;
}

void connection_free(struct connection *connection)
{
    if (!connection)
        return;
    MHD_stop_daemon(connection->daemon);
    exchange_close(&connection->exchange);
    certificate_release(connection->certificate);
    free(connection);
}

static void end(struct rider *rider)
{
    struct connection *connection = (struct connection *)rider;
    struct server *server = connection->server;
    connection_free(connection);
    server->admitted--;
}

const struct rider_type connection_type = {take_turn, run_alone, end};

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

static struct MHD_Daemon *start_daemon(struct connection *connection)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, connection},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_target, connection},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, connection},
        {MHD_OPTION_CONNECTION_TIMEOUT, STALL_SECONDS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, POOL_BYTES, NULL},
        {MHD_OPTION_SIGPIPE_HANDLED_BY_APP, true, NULL}, /* or it would not use sendfile */
        {MHD_OPTION_END, 0, NULL},
    };
    /* No other thread needs to wake it, for which version 1.0 would open one more descriptor. */
    unsigned flags =
        (MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME) & ~MHD_USE_ITC;
    if (!connection->server->plan.tls)
        return MHD_start_daemon(flags, 0, NULL, NULL, on_request, connection, MHD_OPTION_ARRAY,
                                options, MHD_OPTION_END);
    return MHD_start_daemon(flags | MHD_USE_TLS, 0, NULL, NULL, on_request, connection,
                            MHD_OPTION_ARRAY, options, MHD_OPTION_HTTPS_PRIORITIES, TLS_PRIORITIES,
                            MHD_OPTION_HTTPS_CERT_CALLBACK, no_certificate, MHD_OPTION_END);
}

struct connection *connection_prepare(struct server *server)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->server = server;
    connection->daemon = start_daemon(connection);
    if (connection->daemon)
        return connection;
    free(connection);
    return NULL;
}

void connection_open(struct connection *connection, int socket, const struct sockaddr *peer,
                     socklen_t peer_size)
{
    struct server *server = connection->server;
    server->admitted++;
    connection->socket = socket;
    /* From version 1.0 on, a socket is taken up only by the next run, which does nothing else. */
    if (MHD_add_connection(connection->daemon, socket, peer, peer_size) == MHD_YES &&
        !connection->handle)
        MHD_run(connection->daemon);
    if (!connection->handle) {
        end(&connection->rider);
        return;
    }
    connection->rider.descriptor =
        MHD_get_daemon_info(connection->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    lanes_add(server->lanes, &connection->rider);
}
