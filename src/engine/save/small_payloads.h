/* Which payloads are kept in the database, where they cost no file, lease or call to the store.
 *
 * An Upload's first block goes there if it is small, since it is usually the whole payload. If it
 * turns out not to be, finalizing moves it to the store. */
#pragma once

#include "catalog/small_payloads.h"
#include "engine/state.h"

#define SMALL_PAYLOAD_MAX_BYTES (16 * KIB)

/* Reads how much the database holds, and works out how much more it may take. */
MUST_CHECK enum status small_payloads_measure(struct engine *engine, struct error *error);

/* Is a payload of this size small, and within the bound? */
bool small_payload_fits(const struct engine *engine, int64_t size);
/* Counts a payload that is going into the database, until the next measurement does. */
void small_payload_count(struct engine *engine, int64_t size);

/* If some of the Upload's extents name a block in the database, copies it to a new Part and makes
 * them name that. Readers and Merges expect all of a payload's Parts to be in the store. */
MUST_CHECK enum status small_block_move(struct engine *engine, struct location_id upload,
                                        struct buffer *extents, struct error *error);
