/* A bucket's index is a tiny float: a shift, then the value's leading bits after that shift. */
#include "histogram.h"

enum {
    STEPS = 1 << HISTOGRAM_PRECISION_BITS
};

void histogram_record(struct histogram *histogram, uint64_t value)
{
    unsigned shift = 63 - HISTOGRAM_PRECISION_BITS - (unsigned)__builtin_clzll(value | STEPS);
    histogram->buckets[(uint64_t)shift * STEPS + (value >> shift)]++;
    histogram->count++;
}

void histogram_add(struct histogram *sum, const struct histogram *other)
{
    for (unsigned index = 0; index < HISTOGRAM_BUCKETS; index++)
        sum->buckets[index] += other->buckets[index];
    sum->count += other->count;
}

static uint64_t largest_in_bucket(unsigned index)
{
    unsigned shift = index < STEPS ? 0 : index / STEPS - 1;
    return ((uint64_t)(index - shift * STEPS + 1) << shift) - 1;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    uint64_t seen = 0;
    for (unsigned index = 0; index < HISTOGRAM_BUCKETS; index++) {
        seen += histogram->buckets[index];
        if (seen * 100 >= histogram->count * percent)
            return largest_in_bucket(index);
    }
    return 0;
}
