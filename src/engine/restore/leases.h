/* The leases that this process holds. They are renewed and released together, off the request
 * path, and readers who arrive at one location within a second share a row. */
#pragma once

#include "catalog/leases.h"
#include "engine/state.h"

#define LEASE_RENEWAL_MS (30 * SECOND_MS)

struct lease;

struct leases *leases_open(void);
void leases_close(struct leases *leases);

/* `location` is as it was when the lease was taken, and is what the lease protects. */
MUST_CHECK enum status lease_take_for_reading(struct engine *engine, struct location_id id,
                                              struct lease **lease, struct location *location,
                                              struct error *error);
/* The same without asking the database: NULL unless another reader has just taken one. */
struct lease *lease_share(struct engine *engine, struct location_id id, struct location *location);
/* STATUS_ABSENT if no Merge is due. */
MUST_CHECK enum status lease_take_for_merging(struct engine *engine, struct lease **lease,
                                              struct location *location, struct error *error);
/* The row goes at the next leases_renew. */
void lease_release(struct engine *engine, struct lease *lease);

struct lease_row lease_row(const struct lease *lease);
/* Errs towards false. */
bool lease_is_live(const struct engine *engine, const struct lease *lease);

/* Renews those that are due, and deletes the rows of those released. */
MUST_CHECK background_step leases_renew;
