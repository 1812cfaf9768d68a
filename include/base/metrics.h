/* Counters and gauges, each declared once. No series names a repository or a key. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* METRIC(identifier, type, name, labels, help). The rows of one name stay together. */
// clang-format off
#define METRICS(METRIC) \
    METRIC(HITS, counter, "cache_requests_total", "result=\"hit\"", "Lookups, by result.") \
    METRIC(MISSES, counter, "cache_requests_total", "result=\"miss\"", "Lookups, by result.") \
    METRIC(UPLOADS, counter, "cache_uploads_total", "", "Uploads finalized.") \
    METRIC(ABANDONED_UPLOADS, counter, "cache_abandoned_uploads_total", "", "Uploads dropped because no byte arrived for too long.") \
    METRIC(STORAGE_BYTES, gauge, "cache_storage_bytes", "", "Bytes of finalized payloads.") \
    METRIC(LOCAL_TIER_BYTES, gauge, "cache_local_tier_bytes", "", "Bytes that the local tier keeps of a bucket's payloads.") \
    METRIC(SPOOL_BYTES, gauge, "cache_spool_bytes", "", "Bytes of uploads that have yet to reach the bucket.") \
    METRIC(MERGES, counter, "cache_merges_total", "result=\"merged\"", "Merges, by result.") \
    METRIC(FAILED_MERGES, counter, "cache_merges_total", "result=\"failed\"", "Merges, by result.") \
    METRIC(STORE_ERRORS, counter, "cache_errors_total", "dependency=\"store\"", "Failed calls to a dependency.") \
    METRIC(DATABASE_ERRORS, counter, "cache_errors_total", "dependency=\"database\"", "Failed calls to a dependency.") \
    METRIC(L2_ERRORS, counter, "cache_errors_total", "dependency=\"valkey\"", "Failed calls to a dependency.") \
    METRIC(STORE_UP, gauge, "cache_dependency_up", "dependency=\"store\"", "1 if the last check of a dependency passed.") \
    METRIC(DATABASE_UP, gauge, "cache_dependency_up", "dependency=\"database\"", "1 if the last check of a dependency passed.") \
    METRIC(L2_UP, gauge, "cache_dependency_up", "dependency=\"valkey\"", "1 if the last check of a dependency passed.")
// clang-format on

enum metric {
#define METRIC_IDENTIFIER(identifier, ...) METRIC_##identifier,
    METRICS(METRIC_IDENTIFIER)
#undef METRIC_IDENTIFIER
    METRIC_COUNT
};

/* Ready when zeroed. */
struct metrics {
    _Atomic int64_t values[METRIC_COUNT];
};

static inline void metric_add(struct metrics *metrics, enum metric metric, int64_t amount)
{
    atomic_fetch_add_explicit(&metrics->values[metric], amount, memory_order_relaxed);
}

static inline void metric_set(struct metrics *metrics, enum metric metric, int64_t value)
{
    atomic_store_explicit(&metrics->values[metric], value, memory_order_relaxed);
}

static inline int64_t metric_value(const struct metrics *metrics, enum metric metric)
{
    return atomic_load_explicit(&metrics->values[metric], memory_order_relaxed);
}
