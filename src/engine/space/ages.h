/* Whatever removes entries for their age asks here, so that a wrong clock cannot empty the cache.
 */
#pragma once

#include "engine/state.h"

/* Gives the latest Cache Recency of an entry that has been unused for `idle_ms`. Time in which no
 * replica ran does not count, and neither does a jump of the clock. */
MUST_CHECK enum status age_cutoff(struct engine *engine, int64_t idle_ms, int64_t *cutoff,
                                  struct error *error);
