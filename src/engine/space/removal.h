/* Deleting: the database first, the bytes second. A failure between the two leaves only Orphaned
 * Storage. */
#pragma once

#include "catalog/locations.h"
#include "engine/state.h"

/* Removes the entries that have not changed since they were examined, and counts them. */
MUST_CHECK enum status entries_remove(struct engine *engine, struct victim *victims, size_t count,
                                      enum removal_reason reason, struct progress *progress,
                                      struct error *error);

/* Writes the accesses, restores and lease releases that this process is holding back. Call it
 * before choosing what to delete. */
MUST_CHECK enum status removal_prepare(struct engine *engine, struct error *error);

/* Deletes a folder that the database no longer names, or all of it but `kept`. Logs a failure. */
void folder_discard(struct engine *engine, struct location_id location, const struct object *kept);

MUST_CHECK enum status locations_reap_early(struct engine *engine, struct hold_cut cut,
                                            struct progress *progress, struct error *error);
MUST_CHECK background_step locations_reap;
MUST_CHECK background_step parts_drop;

/* Ends an Upload that can never be finalized, so that its key and its space are free at once.
 * The journal keeps the cause. */
void upload_abandon(struct engine *engine, struct location_id upload, enum status cause);
