/* A loopback HTTP server whose replies a test writes. */
#pragma once

#include "base/buffer.h"

#include <microhttpd.h>

struct mock_request {
    struct MHD_Connection *connection;
    const char *method;
    const char *path;
    struct buffer body;
};

/* Returns the status. Calls come one at a time, on the server's thread. Every reply also has the
 * headers `X-Method` and `Location: /elsewhere`. */
typedef unsigned mock_responder(void *context, const struct mock_request *request,
                                struct buffer *reply);

/* It must not move while it runs. */
struct mock_http {
    struct MHD_Daemon *daemon;
    mock_responder *respond;
    void *context;
    char url[32];
};

void mock_http_start(struct mock_http *server, mock_responder *respond, void *context);
void mock_http_stop(struct mock_http *server);
