/* Routes are constant tables. A request passes its table's guard, its route's opener, then (once
 * the body has arrived) its route's handler. The first to fail ends that, and the table's `refuse`
 * writes the reply. */
#pragma once

#include "http/request.h"

typedef enum status request_step(struct request *request, struct error *error);

struct route {
    const char *method; /* GET also takes HEAD; NULL takes all */
    /* What follows the table's prefix. `*` is any one segment, and a final `**` is anything. A
     * request's final slash is ignored. */
    const char *path;
    const char *name;     /* the message of its log line */
    request_step *handle; /* on success it has called reply_with or reply_with_stream */
    request_step *open;   /* may be NULL */
};

struct refusal {
    enum status status;
    enum http_code code; /* where HTTP itself has a word for the fault; else 0 */
    const char *message;
};

struct route_table {
    const char *prefix;   /* such as "/management-api"; "" for the root */
    bool served_anywhere; /* also below any other path, for proxies that keep their own */
    bool quiet;           /* successes are logged at LOG_DEBUG */
    request_step *guard;  /* may be NULL */
    bool guards_again;    /* after a body, which a client can hold back until its key is void */
    void (*refuse)(struct request *request, const struct refusal *refusal);
    const struct route *routes;
    size_t route_count;
};

struct route_match {
    const struct route_table *table; /* without a route, the first whose prefix fits, or NULL */
    const struct route *route;       /* NULL if there is none */
    struct bytes mount;
    struct bytes parameter;
};

/* `tables` ends with NULL. The first prefix that fits decides; of the tables that have that prefix,
 * the first route that fits is taken. */
struct route_match router_match(const struct route_table *const *tables, const char *method,
                                const char *path);
