/* While the database is down, no lease can be renewed and no Upload can show that it is alive. */
#pragma once

#include "catalog/catalog.h"

/* Readers' leases that have expired, or will within that time. */
MUST_CHECK enum status catalog_count_lapsing_readers(struct catalog *catalog, int64_t within_ms,
                                                     int64_t *count, struct error *error);

/* Gives that time back to readers' leases and to Uploads, up to what a renewal would give. */
MUST_CHECK enum status catalog_discount_outage(struct catalog *catalog, int64_t outage_ms,
                                               struct error *error);
