#include "http/connections.h"

#include "base/memory.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <utlist.h>

struct connection *connections_add(struct connections *connections, int socket)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->socket = socket;
    connection->idle_since = clock_now(connections->clock);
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

void connections_close_idle(struct connections *connections, int64_t idle_ms)
{
    int64_t now = clock_now(connections->clock);
    pthread_mutex_lock(&connections->lock);
    for (struct connection *next = connections->list; next; next = next->next)
        if (next->idle_since <= now - idle_ms)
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
