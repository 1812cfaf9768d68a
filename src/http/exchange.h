/* A request as http/ itself sees it. One exchange serves all of a connection's requests in turn,
 * so that its memory is reused. */
#pragma once

#include "base/metrics.h"
#include "http/router.h"

#include <microhttpd.h>

enum {
    EXCHANGE_MAX_NOTES = 16
};

/* What a server offers. */
struct offering {
    const struct route_table *const *tables; /* ends with NULL */
    void *context;
    struct log *log;
    struct metrics *metrics;
    bool is_tls;
};

struct deferred {
    struct deferred *earlier;
    void (*clean_up)(void *resource);
    void *resource;
};

struct header {
    struct header *next;
    const char *name;
    const char *value;
};

/* All that starts afresh with each request. */
struct course {
    int64_t started_us;
    struct route_match match;
    body_writer *write_body;
    struct deferred *deferred;
    size_t note_count;

    enum status status; /* of the first step that failed */
    enum http_code failure_code;
    int64_t discarded_bytes;
    bool body_unread;

    enum http_code code;
    const char *content_type;
    struct header *headers;
    struct MHD_Response *response; /* if NULL, the body is request.reply */
};

struct exchange {
    struct request request; /* first, so that a request leads to its exchange */
    const struct offering *offering;
    struct MHD_Connection *connection;
    struct buffer target;
    struct course course;
    struct log_field notes[EXCHANGE_MAX_NOTES];
    struct error error;
};

static inline struct exchange *exchange_of(const struct request *request)
{
    return (struct exchange *)request;
}

/* `exchange` is zeroed. */
void exchange_open(struct exchange *exchange, const struct offering *offering,
                   struct MHD_Connection *connection);
void exchange_close(struct exchange *exchange);

/* The steps of a request, in order. Once it has begun, exchange_end always follows. Those that
 * return false want the connection cut. */
void exchange_set_target(struct exchange *exchange, const char *target);
/* Finds the route, runs none of it, and returns whether it is brief. May be repeated. */
bool exchange_route(struct exchange *exchange, const char *method, const char *path);
bool exchange_begin(struct exchange *exchange);
bool exchange_take_body(struct exchange *exchange, struct bytes piece);
bool exchange_answer(struct exchange *exchange, bool then_close);
/* Logs the request and releases what it holds. Returns true if the client has its reply, but may
 * still be sending a body that was never read. */
bool exchange_end(struct exchange *exchange, bool delivered);

/* Hands the reply to libmicrohttpd. */
bool reply_queue(struct exchange *exchange, bool then_close);
