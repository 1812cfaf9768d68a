/* Histograms with fixed buckets, which any thread may add to without a lock. Ready when zeroed. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    HISTOGRAM_BOUNDS = 12,
    FAMILY_MAX_HISTOGRAMS = 128,
};

struct histogram_scale {
    double units_per_second;
    int64_t bounds[HISTOGRAM_BOUNDS]; /* rising; a value on a bound is within it */
};

extern const struct histogram_scale request_scale; /* microseconds */
extern const struct histogram_scale age_scale;     /* seconds */

struct histogram {
    _Atomic int64_t sum;
    _Atomic int64_t counts[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last has no bound */
};

void histogram_observe(struct histogram *histogram, const struct histogram_scale *scale,
                       int64_t value);

/* Histograms that differ by one label. A place with no name is unused. */
struct histogram_family {
    const char *_Atomic names[FAMILY_MAX_HISTOGRAMS];
    struct histogram histograms[FAMILY_MAX_HISTOGRAMS];
};

/* Finds or adds one. `name` is a constant of ours, never a user's text. */
struct histogram *histogram_named(struct histogram_family *family, const char *name);
