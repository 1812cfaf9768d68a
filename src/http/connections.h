/* The open connections of one server, kept in a list so that another thread can close those that
 * have gone quiet. It does so with shutdown(2), which wakes the connection's own thread. */
#pragma once

#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>

#define IN_REQUEST INT64_MAX
/* Longer than Go and Rust clients keep an idle connection, so that they close first. */
#define IDLE_TIMEOUT_MS (2 * MINUTE_MS)

struct connection {
    struct connection *prev, *next;
    int socket;
    struct certificate *certificate;
    /* IN_REQUEST from the end of a request's headers until its teardown. */
    _Atomic int64_t idle_since;
};

struct connections {
    const struct clock *clock;
    pthread_mutex_t lock;
    struct connection *list;
    _Atomic int64_t count; /* includes those accepted and not yet listed */
};

struct connection *connections_add(struct connections *connections, int socket);
/* Frees the connection. Call it before the socket is closed and its number reused. */
void connections_remove(struct connections *connections, struct connection *connection);

/* Closes those that have been idle for `idle_ms`. */
void connections_close_idle(struct connections *connections, int64_t idle_ms);
/* How many are in a request, or have been idle for less than `idle_ms`. */
size_t connections_in_use(struct connections *connections, int64_t idle_ms);
/* Each connection can still read what has arrived and answer it, and then ends. */
void connections_stop_reading(struct connections *connections);
