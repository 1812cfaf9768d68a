/* Blocking HTTP over a bounded pool of libcurl handles. Redirects are never followed; the usual
 * proxy and CA variables apply. Messages name the host and never the query. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

struct http_exchange {
    const char *method;
    const char *url;            /* sent as it is: dot segments stay */
    const char *const *headers; /* "Name: value", ending with NULL; may be NULL */
    int64_t timeout_ms;         /* for the whole exchange; 0 gives up only on a stalled peer */
    int stall_seconds;          /* how long a peer may move no byte; 0 is a minute */
    bool without_proxy;
    const char *pinned_key; /* "sha256//<base64>": trust this public key, and no authority */

    /* The request's body is `body`, or `body_size` bytes from `read_body`, which is asked for the
     * bytes at `position` and returns how many it gave, or -1 to abort. */
    struct bytes body;
    int64_t (*read_body)(void *context, int64_t position, void *data, size_t capacity);
    int64_t body_size;
    /* If set, takes the body of a 2xx reply in place of reply.body; false aborts. */
    bool (*write_body)(void *context, struct bytes piece);
    void *context;
    size_t reply_limit_bytes; /* for reply.body; 0 is 1 MiB */
};

struct http_reply {
    long status;
    struct buffer headers; /* read with http_reply_header */
    struct buffer body;
};

struct http_client;

struct http_client *http_client_open(size_t connections);
void http_client_close(struct http_client *client);

/* STATUS_OK means that a whole reply arrived, whatever its status; all else is STATUS_UNAVAILABLE.
 * Fills `reply` as the exchange goes, and the caller frees it in every case. */
MUST_CHECK enum status http_client_send(struct http_client *client,
                                        const struct http_exchange *exchange,
                                        struct http_reply *reply, struct error *error);

/* NULL if the reply has no such header. Names ignore case. */
const char *http_reply_header(const struct http_reply *reply, const char *name);
void http_reply_free(struct http_reply *reply);
