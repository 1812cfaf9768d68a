/* Sending a client to the bucket itself. */
#pragma once

#include "catalog/locations.h"
#include "engine/lookup.h"

/* A signed URL under a lease that outlasts it, which the caller frees; or NULL, and the client
 * downloads through us. */
char *direct_url_for(struct engine *engine, const struct lookup *lookup,
                     const struct location *location);
