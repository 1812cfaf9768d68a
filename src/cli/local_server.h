/* How subcommands reach the running server: at the HOST and port of the same settings, with no
 * proxy. With TLS they trust the key in TLS_CERT_FILE, whatever names its certificate has. */
#pragma once

#include "auth/auth.h"
#include "base/http_client.h"

#include <jansson.h>

/* Appends "http://127.0.0.1:3000" or the like. A HOST that means every address becomes loopback. */
void local_server_url(const struct settings *settings, struct buffer *url);

/* Appends the `pinned_key` of an exchange with the server. Without TLS, and on failure, leaves the
 * buffer as it is. */
MUST_CHECK enum status local_server_pin(const struct settings *settings, struct buffer *pin,
                                        struct error *error);

/* As http_client_send, but `exchange->url` is a path on PORT. Sends no key. */
MUST_CHECK enum status local_server_send(const struct settings *settings,
                                         const struct http_exchange *exchange,
                                         struct http_reply *reply, struct error *error);

/* Calls `path` ("/tokens") under /management-api, with the key from MANAGEMENT_API_KEY or DATA_DIR.
 * `body` and `answer` may be NULL; the caller releases both. A reply other than 2xx is a failure
 * with the server's message: STATUS_INVALID for 400, STATUS_ABSENT for 404. */
MUST_CHECK enum status management_call(const struct settings *settings, const char *method,
                                       const char *path, const json_t *body, json_t **answer,
                                       struct error *error);

/* Has the server sign a token. A NULL ref and a lifetime of 0 ask for the defaults. */
MUST_CHECK enum status management_mint(const struct settings *settings,
                                       const struct token_request *order, struct buffer *token,
                                       struct error *error);
