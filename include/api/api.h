/* The server as its clients see it: every route, on its listeners. */
#pragma once

#include "auth/auth.h"
#include "engine/engine.h"

/* What a call carries once it has been forwarded (RFC 8586). Proxies keep this header, and add
 * their own names to it. */
#define FORWARDED_HEADER "CDN-Loop"
#define FORWARDED_MARK "actions-cached"

/* What routes work with. All of it is borrowed until api_close. */
struct services {
    const struct runtime *runtime;
    struct engine *engine;
    struct auth *auth;
};

struct api;

/* Binds the ports and reads the certificate. Clients wait until api_serve. */
MUST_CHECK enum status api_open(const struct services *services, struct api **api,
                                struct error *error);
/* Returns at once. Block the signals that the caller waits for before api_open. */
void api_serve(struct api *api);
/* Reads the certificate again, and logs the outcome. A failure keeps the old one. */
void api_reload(struct api *api);
/* Fails readiness, goes on serving for SHUTDOWN_DELAY_SECONDS, stops listening, and gives running
 * requests SHUTDOWN_TIMEOUT_SECONDS to finish. */
void api_drain(struct api *api);
/* Cuts what is still connected, and waits for its threads. Accepts NULL. */
void api_close(struct api *api);
