/* Durations in constant space: each is kept to within 1 part in 64. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_PRECISION_BITS = 6,
    HISTOGRAM_BUCKETS = 64 << HISTOGRAM_PRECISION_BITS,
};

struct histogram {
    uint64_t count;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_record(struct histogram *histogram, uint64_t value);
void histogram_add(struct histogram *sum, const struct histogram *other);

/* A value that at least `percent` of the recorded ones do not exceed; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
