/* Sending a client to the bucket itself.
 *
 * With step debugging on, the toolkit prints a lookup's reply in the job's log, and masks only a
 * parameter named `sig`. So on S3 and GCS a lookup gives our own URL, and the download is
 * redirected. Azure's signature has that name, and a lookup gives its URL, since the toolkit then
 * downloads in parallel.
 *
 * Each function gives a signed URL under a lease that outlasts it, which the caller frees; or NULL,
 * and the client comes to us. */
#pragma once

#include "catalog/locations.h"
#include "engine/lookup.h"

char *direct_url_for_lookup(struct engine *engine, const struct lookup *lookup,
                            const struct location *location);
char *direct_url_for_redirect(struct engine *engine, const char *client,
                              const struct location *location);
