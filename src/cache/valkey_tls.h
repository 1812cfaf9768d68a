/* TLS on a connection to Valkey, which hiredis has from 1.0 on, in a library of its own. */
#pragma once

#include "base/status.h"

#include <hiredis/hiredis.h>
#include <stdbool.h>

bool valkey_tls_is_built(void);

/* Shakes hands, and checks the certificate against the system's authorities and `host`. */
MUST_CHECK enum status valkey_tls_start(redisContext *connection, const char *host,
                                        struct error *error);
