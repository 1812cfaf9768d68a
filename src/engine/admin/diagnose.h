/* Works out why a lookup misses. */
#pragma once

#include "engine/diagnosis.h"

/* A lookup that missed. What was written after it is no reason for that. */
struct past_miss {
    int64_t at;
    struct job_id job;
    /* Of refs that it cannot read, a job learns only that one has the very entry it asked for. */
    bool is_told_to_job;
};

/* With no version or no scopes, the search fits any. `miss` is NULL for a lookup made now, and only
 * then can the outcome be a hit: that of the first clue, which is not validated. */
MUST_CHECK enum status diagnose(struct catalog *catalog, const struct search *search,
                                const struct past_miss *miss, struct diagnosis *diagnosis,
                                struct error *error);
