#include "http/connections.h"

#include "base/memory.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    RECENT_MS = 1500, /* longer than the time between two checks */
};

struct connection *connections_add(struct connections *connections, int socket)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->socket = socket;
    connection->idle_since = connection->sent_at = clock_now(connections->clock);
    pthread_mutex_lock(&connections->lock);
    DL_APPEND(connections->list, connection);
    pthread_mutex_unlock(&connections->lock);
    return connection;
}

void connections_remove(struct connections *connections, struct connection *connection)
{
    pthread_mutex_lock(&connections->lock);
    DL_DELETE(connections->list, connection);
    connections->count--;
    pthread_mutex_unlock(&connections->lock);
    free(connection);
}

/* libmicrohttpd's own timeout misses a file that was truncated under sendfile, since it counts each
 * send of no bytes as activity. So the kernel is asked when it last sent data. */
static bool download_has_stalled(struct connection *connection, int64_t now)
{
    struct tcp_info facts = {0};
    if (connection->is_sending_files)
        getsockopt(connection->socket, IPPROTO_TCP, TCP_INFO, &facts, &(socklen_t){sizeof facts});
    if (facts.tcpi_last_data_sent < RECENT_MS)
        connection->sent_at = now;
    return now - connection->sent_at >= IDLE_TIMEOUT_MS;
}

void connections_close_idle(struct connections *connections, int64_t idle_ms)
{
    int64_t now = clock_now(connections->clock);
    pthread_mutex_lock(&connections->lock);
    for (struct connection *next = connections->list; next; next = next->next)
        if (next->idle_since <= now - idle_ms || download_has_stalled(next, now))
            shutdown(next->socket, SHUT_RDWR);
    pthread_mutex_unlock(&connections->lock);
}

size_t connections_in_use(struct connections *connections, int64_t idle_ms)
{
    int64_t now = clock_now(connections->clock);
    pthread_mutex_lock(&connections->lock);
    int64_t count = connections->count;
    for (const struct connection *next = connections->list; next; next = next->next)
        count -= next->idle_since <= now - idle_ms;
    pthread_mutex_unlock(&connections->lock);
    return (size_t)count;
}

void connections_stop_reading(struct connections *connections)
{
    pthread_mutex_lock(&connections->lock);
    for (const struct connection *next = connections->list; next; next = next->next)
        shutdown(next->socket, SHUT_RD);
    pthread_mutex_unlock(&connections->lock);
}
