/* A listening socket, and the thread that accepts from it. When there is no room, clients wait in
 * the kernel's queue: libmicrohttpd would reset them, which no cache client retries. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <sys/socket.h>

struct listener_type {
    bool (*has_room)(void *context);
    /* Takes over a non-blocking socket. */
    void (*admit)(void *context, int socket, const struct sockaddr *peer, socklen_t peer_size);
    /* Called a few times a second. */
    void (*tick)(void *context);
};

struct listener;

/* `host` is a name or an address. With port 0 the kernel picks one. */
MUST_CHECK enum status listener_open(const char *host, int port, const struct listener_type *type,
                                     void *context, struct listener **listener,
                                     struct error *error);
/* Accepts NULL. */
void listener_close(struct listener *listener);

void listener_start(struct listener *listener);
/* Admits those who are already waiting, and refuses all who come later. May be repeated. */
void listener_stop(struct listener *listener);

int listener_port(const struct listener *listener);
/* Whether a client is waiting for room. */
bool listener_is_crowded(const struct listener *listener);
