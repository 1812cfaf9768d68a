/* An HTTP/1.1 server on one port. Each connection has a thread, so routes may block. */
#pragma once

#include "base/runtime.h"
#include "http/router.h"
#include "http/tls.h"

/* All of it is borrowed until the server is closed. */
struct server_plan {
    const struct runtime *runtime;
    const char *host;
    int port; /* with 0 the kernel picks one */
    int64_t connection_limit;
    struct tls *tls;                         /* NULL for plain HTTP */
    const struct route_table *const *tables; /* ends with NULL */
    void *context;
};

struct server;

/* Binds the port. Clients wait until server_start. */
MUST_CHECK enum status server_open(const struct server_plan *plan, struct server **server,
                                   struct error *error);
void server_start(struct server *server);
int server_port(const struct server *server);

/* From now on each reply closes its connection, so that clients' pools move elsewhere. */
void server_wind_down(struct server *server);
/* Stops listening, and waits for running requests until a deadline on the monotonic clock.
 * Returns how many connections were still in use then. */
size_t server_drain(struct server *server, int64_t deadline_ms);
/* Cuts every connection, and waits for its request to end. Accepts NULL. */
void server_close(struct server *server);
