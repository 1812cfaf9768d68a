/* The marker names the database that a store belongs to, and gives the store an id of its own, by
 * which replicas tell whether they see the same one. */
#pragma once

#include "engine/state.h"

#define STORE_CHECK_MS (5 * SECOND_MS)

/* For start-up. Marks a store that has no marker, and has the database remember it. STATUS_CONFLICT
 * if running replicas use another store, or, unless `adopt`, if this one is another database's or
 * the entries are in another. */
MUST_CHECK enum status marker_claim(struct engine *engine, bool adopt, struct error *error);

/* STATUS_OK only if the store is ours, so that what the database does not name may be deleted. */
MUST_CHECK enum status marker_require_ours(struct engine *engine, struct error *error);

/* STATUS_OK only if the store is ours and every replica sees it, so that what it lacks is lost. */
MUST_CHECK enum status marker_verify(struct engine *engine, struct error *error);

MUST_CHECK background_step store_health_check;
