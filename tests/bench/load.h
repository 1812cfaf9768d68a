/* Carries out a plan. The loop is closed: a job starts its next operation as the last one ends. */
#pragma once

#include "histogram.h"
#include "plan.h"

struct tally {
    struct histogram operations; /* microseconds each */
    uint64_t cut_short;          /* misses and skipped saves */
    uint64_t payload_bytes;
    uint64_t step_microseconds[STEP_COUNT];
};

/* Adds what was done to `tally`, and returns the microseconds from the first request to the last
 * reply. Connections are opened before that time starts. */
uint64_t load_run(const struct plan *plan, struct tally *tally);
