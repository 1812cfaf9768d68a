/* TLS on a connection to Valkey, which hiredis has from 1.0 on, in a library of its own. */
#pragma once

#include "base/status.h"

#include <hiredis/hiredis.h>
#include <openssl/ssl.h>

/* Loads the system's authorities, which is too slow to repeat for each attempt to connect. NULL if
 * this build has no TLS. Free it with SSL_CTX_free. */
SSL_CTX *valkey_tls_open(void);

/* Shakes hands, and checks the certificate against those authorities and `host`. */
MUST_CHECK enum status valkey_tls_start(SSL_CTX *context, redisContext *connection,
                                        const char *host, struct error *error);
