/* How old an entry is, when the clock may be wrong.
 *
 * The database remembers when a replica last read its clock. If the clock has moved further since
 * then than that replica has seen time pass, the rest is a gap: either no replica ran, or the clock
 * jumped. The two cannot be told apart, so no gap counts towards an age. */
#pragma once

#include "catalog/catalog.h"

struct age_query {
    int64_t witnessed_ms; /* how long this replica has run since it last asked */
    int64_t age_ms;

    int64_t cutoff; /* the latest time that is that long ago; always positive */
};

MUST_CHECK enum status catalog_find_age_cutoff(struct catalog *catalog, struct age_query *query,
                                               struct error *error);
