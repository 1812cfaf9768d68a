/* The open connections of one server, kept in a list so that another thread can close those that
 * keep it waiting. It does so with shutdown(2), which wakes the connection's own thread. */
#pragma once

#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>

#define NOT_WAITING INT64_MAX
/* Longer than Go and Rust clients keep an idle connection, so that they close first. */
#define IDLE_TIMEOUT_MS (2 * MINUTE_MS)

struct connection {
    struct connection *prev, *next;
    int socket;
    struct certificate *certificate;
    struct exchange *exchange; /* NULL between requests */
    /* Since when it has waited for a request's headers, for its body, or for the client to take the
     * reply; NOT_WAITING while a route runs. It is written before the flags, and read after. */
    _Atomic int64_t waiting_since;
    atomic_bool is_in_request;    /* from the end of its headers until its teardown */
    atomic_bool is_authenticated; /* as its latest request was */
    atomic_bool holds_body_budget;
    _Atomic uint64_t job_tag; /* of its latest request */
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

/* What other clients are waiting for. */
struct shortage {
    bool of_connections;
    bool of_body_budget;
};

/* Closes those that have kept the server waiting too long, which in a shortage is much sooner. */
void connections_close_slow(struct connections *connections, struct shortage shortage);
/* For a shortage: of a job that holds more than half of them, closes the newest slow transfers. */
void connections_close_surplus(struct connections *connections);
/* How many are in a request, or have been idle for less than `idle_ms`. */
size_t connections_in_use(struct connections *connections, int64_t idle_ms);
/* Each connection can still read what has arrived and answer it, and then ends. */
void connections_stop_reading(struct connections *connections);
