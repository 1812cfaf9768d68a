/* The server's certificate. A connection keeps the one that it started with, so a reload disturbs
 * none. Safe from any thread. */
#pragma once

#include "base/status.h"

#include <gnutls/gnutls.h>

struct tls;
struct certificate;

/* Borrows the paths. */
MUST_CHECK enum status tls_open(const char *certificate_path, const char *key_path,
                                struct tls **tls, struct error *error);
/* Accepts NULL. */
void tls_close(struct tls *tls);

/* Reads both files again. A failure changes nothing. */
MUST_CHECK enum status tls_reload(struct tls *tls, struct error *error);

/* Gives a new session the current certificate. Release it when the session is over. */
struct certificate *tls_assign_certificate(struct tls *tls, gnutls_session_t session);
/* Accepts NULL. */
void certificate_release(struct certificate *certificate);
