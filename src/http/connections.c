#include "http/connections.h"

#include "base/memory.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <utlist.h>

/* How long a connection may keep the server waiting in a shortage. */
enum {
    SHORT_UNAUTHENTICATED_MS = 1 * SECOND_MS,
    SHORT_IDLE_MS = 5 * SECOND_MS,
    SHORT_BODY_MS = 5 * SECOND_MS,
};

enum {
    /* However few there are, a job may keep as many connections as ordinary clients open. */
    JOB_LEAST_CONNECTIONS = 32
};

struct connection *connections_add(struct connections *connections, int socket)
{
    struct connection *connection = allocate(sizeof *connection);
    connection->socket = socket;
    connection->waiting_since = clock_now(connections->clock);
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

static bool has_waited(const struct connection *connection, int64_t now, int64_t duration_ms)
{
    return connection->waiting_since <= now - duration_ms;
}

/* An authenticated transfer is not cut for being slow, unless it holds memory that others need. */
static bool is_too_slow(const struct connection *connection, struct shortage shortage, int64_t now)
{
    if (shortage.of_connections && !connection->is_authenticated)
        return has_waited(connection, now, SHORT_UNAUTHENTICATED_MS);
    if (shortage.of_body_budget && connection->holds_body_budget)
        return has_waited(connection, now, SHORT_BODY_MS);
    if (connection->is_in_request && connection->is_authenticated)
        return false;
    return has_waited(connection, now, shortage.of_connections ? SHORT_IDLE_MS : IDLE_TIMEOUT_MS);
}

void connections_close_slow(struct connections *connections, struct shortage shortage)
{
    int64_t now = clock_now(connections->clock);
    pthread_mutex_lock(&connections->lock);
    for (struct connection *next = connections->list; next; next = next->next)
        if (is_too_slow(next, shortage, now))
            shutdown(next->socket, SHUT_RDWR);
    pthread_mutex_unlock(&connections->lock);
}

/* Boyer and Moore's majority vote: no other job can hold more than half of the connections. */
static uint64_t likely_majority(const struct connection *list)
{
    uint64_t leader = 0;
    int64_t lead = 0;
    for (const struct connection *next = list; next; next = next->next) {
        if (lead == 0)
            leader = next->job_tag;
        lead += next->job_tag == leader ? 1 : -1;
    }
    return leader;
}

void connections_close_surplus(struct connections *connections)
{
    int64_t now = clock_now(connections->clock);
    pthread_mutex_lock(&connections->lock);
    uint64_t job_tag = likely_majority(connections->list);
    int64_t allowed = MAX(connections->count / 2, JOB_LEAST_CONNECTIONS);
    for (const struct connection *next = connections->list; job_tag && next; next = next->next)
        if (next->job_tag == job_tag && --allowed < 0 && has_waited(next, now, SHORT_BODY_MS))
            shutdown(next->socket, SHUT_RDWR);
    pthread_mutex_unlock(&connections->lock);
}

size_t connections_in_use(struct connections *connections, int64_t idle_ms)
{
    int64_t now = clock_now(connections->clock);
    pthread_mutex_lock(&connections->lock);
    int64_t count = connections->count;
    for (const struct connection *next = connections->list; next; next = next->next)
        count -= !next->is_in_request && has_waited(next, now, idle_ms);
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
