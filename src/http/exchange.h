/* An exchange is one request and its reply, with the parts that only http/ sees. */
#pragma once

#include "http/body_budget.h"
#include "http/server.h"

#include <microhttpd.h>

enum {
    EXCHANGE_MAX_NOTES = 16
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

struct exchange {
    struct request request; /* first, so that exchange_of can cast */
    const struct server_plan *plan;
    struct MHD_Connection *connection;
    int64_t started_us;
    struct route_match match;
    body_writer *write_body;
    struct body_budget *budget;
    size_t budget_bytes; /* taken from it */
    size_t body_expansion;
    struct deferred *deferred;
    struct log_field notes[EXCHANGE_MAX_NOTES];
    size_t note_count;

    enum status status; /* of the first step that failed */
    struct error error;
    enum http_code failure_code;
    int64_t discarded_bytes;
    bool body_unread; /* it was refused before its body, which the client may still send */

    enum http_code code;
    const char *content_type;
    struct header *headers;
    struct MHD_Response *response; /* if NULL, the body is request.reply */
};

static inline struct exchange *exchange_of(const struct request *request)
{
    return (struct exchange *)request;
}

/* The steps of a request, in order. Any may be the last before it ends. One that returns false
 * wants the connection cut. */
struct exchange *exchange_create(const struct server_plan *plan, struct body_budget *budget,
                                 struct MHD_Connection *connection, const char *target);
bool exchange_begin(struct exchange *exchange, const char *method, const char *path);
bool exchange_take_body(struct exchange *exchange, struct bytes piece);
bool exchange_answer(struct exchange *exchange, bool then_close);
/* Counts and logs a request that has ended. */
void exchange_report(struct exchange *exchange, bool delivered);
/* Releases all that the request holds. It reads nothing of libmicrohttpd's, which may be gone. */
void exchange_free(struct exchange *exchange);

/* Hands the reply to libmicrohttpd. */
bool reply_queue(struct exchange *exchange, bool then_close);
