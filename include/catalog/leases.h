/* Leases, as rows. One is live until its expiry by the database's clock. Taking one, committing a
 * Merge and deleting bytes all lock the location's row, so each sees the others' outcome. */
#pragma once

#include "catalog/locations.h"

#define LEASE_MS (2 * MINUTE_MS)

struct lease_row {
    int64_t location;
    int64_t id; /* chosen by the holder */
    bool lost;  /* set by a renewal */
};

/* A Part Reader Lease if the location it returns is unmerged, else a Storage Reader Lease. Taking
 * one again under the same id can only lengthen it. STATUS_ABSENT if the location is gone, or has
 * lost its entry and has no hold. */
MUST_CHECK enum status catalog_take_reader_lease(struct catalog *catalog, struct location_id id,
                                                 int64_t lease, int64_t duration_ms,
                                                 struct location *location, struct error *error);

/* The same, but it does not wait for a database that is down. */
MUST_CHECK enum status catalog_try_reader_lease(struct catalog *catalog, struct location_id id,
                                                int64_t lease, int64_t duration_ms,
                                                struct location *location, struct error *error);
/* What such a lease would be taken on, even from a database that takes no writes. */
MUST_CHECK enum status catalog_find_readable(struct catalog *catalog, struct location_id id,
                                             struct location *location, struct error *error);
/* For a reader that began without a row, on `location` as it was then: a Merge or a removal may
 * have come since. STATUS_ABSENT if the location is gone. */
MUST_CHECK enum status catalog_add_late_lease(struct catalog *catalog, struct location location,
                                              int64_t lease, struct error *error);

/* A reader's lease comes back to life if its row is still there. An expired Merge Lease is lost. */
MUST_CHECK enum status catalog_renew_leases(struct catalog *catalog, struct lease_row *leases,
                                            size_t count, struct error *error);
MUST_CHECK enum status catalog_release_leases(struct catalog *catalog,
                                              const struct lease_row *leases, size_t count,
                                              struct error *error);
/* Deletes some expired rows. */
MUST_CHECK enum status catalog_purge_leases(struct catalog *catalog, int64_t *purged,
                                            struct error *error);

/* Takes the Merge Lease of the location that has waited longest. STATUS_ABSENT if none is due. */
MUST_CHECK enum status catalog_begin_merge(struct catalog *catalog, int64_t lease,
                                           struct location *location, struct error *error);
/* Both end the lease. STATUS_CONFLICT if it was lost. */
MUST_CHECK enum status catalog_commit_merge(struct catalog *catalog, struct lease_row lease,
                                            struct error *error);
MUST_CHECK enum status catalog_postpone_merge(struct catalog *catalog, struct lease_row lease,
                                              int64_t delay_ms, struct error *error);
