/* A listener, its lanes, and the care of the connections that they hold.
 *
 * libmicrohttpd's timeout counts from the last byte, so a client could trickle headers for ever.
 * The listener's tick therefore cuts any connection that has been waiting too long. */
#include "http/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    STILLNESS_MS = 1500, /* longer than from one tick to the next */
    CROWDED_PATIENCE_MS = 5 * SECOND_MS,
    /* A connection that was just opened or used may well have a request on the way. */
    DRAIN_PATIENCE_MS = 250,
    DRAIN_PAUSE_MS = 5,
};

static bool make_room(void *context)
{
    struct server *server = context;
    if (server->admitted >= server->plan.connection_limit)
        return false;
    if (!server->vacant)
        server->vacant = connection_prepare(server);
    return server->vacant != NULL;
}

static void admit(void *context, int socket, const struct sockaddr *peer, socklen_t peer_size)
{
    struct server *server = context;
    connection_open(server->vacant, socket, peer, peer_size);
    server->vacant = NULL;
}

/* libmicrohttpd sees nothing of a body that reply.c sends itself, and takes a sendfile of no bytes
 * from a truncated file for activity. So the kernel is asked, and with no answer the body counts as
 * moving. */
static bool stands_still(struct connection *connection, int64_t time)
{
    struct tcp_info facts = {0};
    if (connection->is_streaming)
        getsockopt(connection->socket, IPPROTO_TCP, TCP_INFO, &facts, &(socklen_t){sizeof facts});
    if (facts.tcpi_last_data_sent < STILLNESS_MS)
        connection->moved_at = time;
    return time - connection->moved_at >= PATIENCE_MS;
}

/* Cuts those that have waited since `cutoff` or before, and those that stand still. The rest are
 * reminded of what they may have overlooked. */
static void cut_connections(struct server *server, int64_t cutoff)
{
    int64_t time = server_now(server);
    pthread_mutex_lock(&server->lock);
    struct connection *connection;
    DL_FOREACH (server->connections, connection) {
        if (connection->waiting_since <= cutoff || stands_still(connection, time))
            shutdown(connection->socket, SHUT_RDWR);
        else
            connection_remind(connection, connection->is_streaming ? POLLOUT : POLLIN);
    }
    pthread_mutex_unlock(&server->lock);
}

static void tick(void *context)
{
    struct server *server = context;
    int64_t patience = listener_is_crowded(server->listener) ? CROWDED_PATIENCE_MS : PATIENCE_MS;
    cut_connections(server, server_now(server) - patience);
}

enum status server_open(const struct server_plan *plan, struct server **server, struct error *error)
{
    static const struct listener_type listener_type = {make_room, admit, tick};
    struct server *opened = allocate(sizeof *opened);
    opened->plan = *plan;
    opened->offering = (struct offering){plan->tables, plan->context, plan->runtime->log,
                                         plan->runtime->metrics, plan->tls != NULL};
    pthread_mutex_init(&opened->lock, NULL);

    enum status status =
        listener_open(plan->host, plan->port, &listener_type, opened, &opened->listener, error);
    if (status == STATUS_OK)
        status = lanes_open(plan->lane_count, &connection_type, &opened->lanes, error);
    /* Later, a library that cannot start would pass for a lack of descriptors. */
    if (status == STATUS_OK && !make_room(opened))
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

static size_t count_in_use(struct server *server)
{
    int64_t cutoff = server_now(server) - DRAIN_PATIENCE_MS;
    pthread_mutex_lock(&server->lock);
    int64_t count = server->admitted;
    const struct connection *connection;
    DL_FOREACH (server->connections, connection)
        count -= connection->waiting_since <= cutoff;
    pthread_mutex_unlock(&server->lock);
    return (size_t)count;
}

/* A request may slip in on an idle connection at the last moment, and must not be cut once it has
 * begun. What has arrived can still be read after this, and then each connection ends by itself. */
static void stop_reading(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    const struct connection *connection;
    DL_FOREACH (server->connections, connection)
        shutdown(connection->socket, SHUT_RD);
    pthread_mutex_unlock(&server->lock);
}

/* False once the deadline is past. */
static bool pause_draining(struct server *server, int64_t deadline_ms)
{
    if (monotonic_ms() >= deadline_ms)
        return false;
    tick(server);
    sleep_ms(DRAIN_PAUSE_MS);
    return true;
}

/* A proxy goes through its idle connections one by one as each reply closes another. So it is quiet
 * only when none has been used, or has ended, for a while. */
static bool wait_for_quiet(struct server *server, int64_t deadline_ms)
{
    int64_t stirred_at = 0;
    for (int64_t earlier = 0, left; (left = server->admitted) > 0; earlier = left) {
        if (left != earlier || count_in_use(server) > 0)
            stirred_at = monotonic_ms();
        else if (monotonic_ms() - stirred_at >= DRAIN_PATIENCE_MS)
            break;
        if (!pause_draining(server, deadline_ms))
            return false;
    }
    return true;
}

size_t server_drain(struct server *server, int64_t deadline_ms)
{
    server_wind_down(server);
    listener_stop(server->listener);
    if (!wait_for_quiet(server, deadline_ms))
        return count_in_use(server);
    stop_reading(server);
    while (server->admitted > 0 && pause_draining(server, deadline_ms))
        continue;
    return count_in_use(server);
}

void server_close(struct server *server)
{
    if (!server)
        return;
    if (server->lanes)
        listener_stop(server->listener);
    connection_free(server->vacant);
    cut_connections(server, IN_REQUEST);
    while (server->admitted > 0)
        sleep_ms(1);
    lanes_close(server->lanes);
    listener_close(server->listener);
    pthread_mutex_destroy(&server->lock);
    free(server);
}
