#include "base/histogram.h"

#include "base/status.h"
#include "base/text.h"

enum {
    HOUR = 3600,
    DAY = 24 * HOUR,
};

const struct histogram_scale request_scale = {
    1e6,
    {100, 250, 1000, 2500, 10000, 25000, 100000, 250000, 1000000, 5000000, 30000000, 300000000},
};

const struct histogram_scale age_scale = {
    1,
    {60, 600, HOUR, INT64_C(3) * HOUR, INT64_C(6) * HOUR, INT64_C(12) * HOUR, DAY, INT64_C(2) * DAY,
     INT64_C(4) * DAY, INT64_C(7) * DAY, INT64_C(14) * DAY, INT64_C(30) * DAY},
};

void histogram_observe(struct histogram *histogram, const struct histogram_scale *scale,
                       int64_t value)
{
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && value > scale->bounds[bucket])
        bucket++;
    atomic_fetch_add_explicit(&histogram->counts[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum, value > 0 ? value : 0, memory_order_relaxed);
}

struct histogram *histogram_named(struct histogram_family *family, const char *name)
{
    size_t first = text_hash(name);
    for (size_t tried = 0;; tried++) {
        REQUIRE(tried < FAMILY_MAX_HISTOGRAMS);
        size_t place = (first + tried) % FAMILY_MAX_HISTOGRAMS;
        const char *holder = family->names[place];
        if ((!holder && atomic_compare_exchange_strong(&family->names[place], &holder, name)) ||
            strcmp(holder, name) == 0)
            return &family->histograms[place];
    }
}
