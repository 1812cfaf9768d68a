/* A connection as http/ itself sees it, and what the connections of one server share. */
#pragma once

#include "http/exchange.h"
#include "http/lanes.h"
#include "http/listener.h"
#include "http/server.h"

#define IN_REQUEST INT64_MAX
/* Longer than Go and Rust clients keep an idle connection, so that they close first. */
#define PATIENCE_MS (2 * MINUTE_MS)

struct connection {
    struct rider rider; /* first, so that a rider leads to its connection */
    struct server *server;

    /* For whoever holds the server's lock. */
    struct connection *prev, *next;
    int socket;
    _Atomic int64_t waiting_since; /* or IN_REQUEST */
    atomic_bool is_streaming;      /* a reply's body, from files */
    int64_t moved_at;

    /* For whichever thread runs the connection. */
    struct MHD_Daemon *daemon;
    struct MHD_Connection *handle; /* NULL unless the socket is open */
    struct certificate *certificate;
    gnutls_session_t handshake; /* NULL unless one is under way */
    bool has_thread;
    bool is_suspended;
    bool is_brief; /* the latest request */
    int64_t keeps_thread_until;
    int fruitless_runs; /* since the last piece of the body */
    struct exchange exchange;
};

struct server {
    struct server_plan plan;
    struct offering offering;
    struct listener *listener;
    struct lanes *lanes;
    atomic_bool winding_down;
    struct connection *vacant; /* the listener's: prepared for the next client, or NULL */

    /* A connection leaves the list before its socket is closed, so under the lock the socket of a
     * listed connection is its own. */
    pthread_mutex_t lock;
    struct connection *connections;
    _Atomic int64_t admitted; /* those in the list, and those on their way to or from it */
};

static inline int64_t server_now(const struct server *server)
{
    return clock_now(server->plan.runtime->clock);
}

extern const struct rider_type connection_type;

/* A connection that lacks only its socket. NULL if there is no descriptor to spare. */
struct connection *connection_prepare(struct server *server);
/* For one that no lane holds. Accepts NULL. */
void connection_free(struct connection *connection);

/* Takes over a prepared connection and a non-blocking socket, and gives them to a lane. */
void connection_open(struct connection *connection, int socket, const struct sockaddr *peer,
                     socklen_t peer_size);

/* The library waits for the next edge after any short read or write, and so overlooks a hang-up
 * that came with the last bytes, a TLS record behind a key update, and the room left when a signal
 * cuts sendfile short. If the socket is ready for `events`, those of poll, this raises the edge
 * again. */
void connection_remind(const struct connection *connection, short events);
