/* One HTTP/1.1 connection, plain or TLS, that carries one exchange at a time without blocking.
 * Anything that goes wrong ends the process with a message: such a run would measure nothing. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

enum {
    ORIGIN_MAX_BYTES = 256,
    REPLY_KEPT_BYTES = 8192
};

/* What the connections of one thread share. */
struct network {
    int poller; /* epoll, edge-triggered */
    gnutls_certificate_credentials_t credentials;
    int noise_file; /* incompressible bytes, of which payloads are made */
    char *noise;    /* that file, mapped */
    char *sink;     /* where downloads are read to */
};

struct reply {
    int status;           /* 0 until the whole head is here */
    const char *body;     /* its start, NUL-terminated */
    size_t body_kept;     /* the length of that start */
    uint64_t body_length; /* as declared, and in the end as received */
    bool closes;
};

struct connection {
    struct network *network;
    void *owner; /* the data of its epoll events */
    int socket;
    gnutls_session_t tls;          /* NULL for plain HTTP */
    char origin[ORIGIN_MAX_BYTES]; /* "scheme://host:port", or empty when closed */

    struct buffer request; /* the head, and the body unless that is a payload */
    size_t request_sent;
    uint64_t payload_left;

    struct reply reply;
    uint64_t body_left;
    size_t received_length;
    char received[REPLY_KEPT_BYTES + 1];
};

void network_open(struct network *network);
void network_close(struct network *network);

/* Connects to the origin of `url`, blocking, unless it is connected there already. */
void connection_reach(struct connection *connection, const char *url);
void connection_close(struct connection *connection);

/* Reaches `url` and starts a request with the method and the URL's path. Append the rest of the
 * target to `request`, call connection_end_target(), append headers, then connection_send(). */
void connection_begin(struct connection *connection, const char *method, const char *url);
void connection_end_target(struct connection *connection);

/* Starts sending. The body is `length` bytes at `body`, or as many of noise if that is NULL. */
void connection_send(struct connection *connection, const char *body, uint64_t length);

/* Call after each epoll event. True once the whole reply has arrived. */
bool connection_advance(struct connection *connection);
