/* What the database holds, from running totals and small tables alone. */
#pragma once

#include "catalog/catalog.h"

struct totals {
    int64_t entries;
    int64_t bytes;
    int64_t uploads;
    int64_t upload_bytes;
    int64_t leases;
    int64_t held_bytes;   /* in locations that have lost their entry */
    int64_t newest_entry; /* no entry has a higher id */
};

MUST_CHECK enum status catalog_read_totals(struct catalog *catalog, struct totals *totals,
                                           struct error *error);
