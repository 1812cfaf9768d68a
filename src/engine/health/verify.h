/* The background pass over all payloads, and checksums for those that were stored without any. */
#pragma once

#include "catalog/locations.h"
#include "engine/state.h"

#define VERIFY_STEP_MS (2 * SECOND_MS)

/* Reads the payload and gives it the checksums that it lacks, if it lacks any. */
MUST_CHECK enum status checksums_complete(struct engine *engine, const struct location *location,
                                          struct error *error);
/* Has that done in the background. A request may be forgotten when there are very many. */
void checksums_request(struct engine *engine, const struct location *location);

/* Serves those requests, and on a filesystem takes the pass a little further. */
MUST_CHECK background_step payloads_verify;
