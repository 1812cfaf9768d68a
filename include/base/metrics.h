/* Counters, gauges and histograms, each declared once. No series names a repository or a key. */
#pragma once

#include "base/histogram.h"
#include "base/tools.h"

#include <stdatomic.h>
#include <stdint.h>

/* METRIC(identifier, type, name, labels, help). The rows of one name stay together. */
// clang-format off
#define METRICS(METRIC) \
    METRIC(HITS, counter, "cache_requests_total", "result=\"hit\"", "Lookups, by result.") \
    METRIC(MISSES, counter, "cache_requests_total", "result=\"miss\"", "Lookups, by result.") \
    METRIC(MISSED_NEVER_SAVED, counter, "cache_misses_total", "reason=\"never_saved\"", "Cache Misses, by reason.") \
    METRIC(MISSED_OTHER_VERSION, counter, "cache_misses_total", "reason=\"other_version\"", "Cache Misses, by reason.") \
    METRIC(MISSED_OTHER_SCOPE, counter, "cache_misses_total", "reason=\"other_scope\"", "Cache Misses, by reason.") \
    METRIC(MISSED_UPLOADING, counter, "cache_misses_total", "reason=\"uploading\"", "Cache Misses, by reason.") \
    METRIC(MISSED_ABANDONED, counter, "cache_misses_total", "reason=\"abandoned\"", "Cache Misses, by reason.") \
    METRIC(MISSED_DROPPED, counter, "cache_misses_total", "reason=\"dropped\"", "Cache Misses, by reason.") \
    METRIC(MISSED_EVICTED, counter, "cache_misses_total", "reason=\"evicted\"", "Cache Misses, by reason.") \
    METRIC(MISSED_EXPIRED, counter, "cache_misses_total", "reason=\"expired\"", "Cache Misses, by reason.") \
    METRIC(MISSED_RETENTION, counter, "cache_misses_total", "reason=\"retention\"", "Cache Misses, by reason.") \
    METRIC(MISSED_DELETED, counter, "cache_misses_total", "reason=\"deleted\"", "Cache Misses, by reason.") \
    METRIC(MISSED_DANGLING, counter, "cache_misses_total", "reason=\"dangling\"", "Cache Misses, by reason.") \
    METRIC(MISSED_DAMAGED, counter, "cache_misses_total", "reason=\"damaged\"", "Cache Misses, by reason.") \
    METRIC(MISSED_STORE_FAILED, counter, "cache_misses_total", "reason=\"store_failed\"", "Cache Misses, by reason.") \
    METRIC(MISSED_DATABASE_FAILED, counter, "cache_misses_total", "reason=\"database_failed\"", "Cache Misses, by reason.") \
    METRIC(MISSED_UNEXAMINED, counter, "cache_misses_total", "reason=\"unexamined\"", "Cache Misses, by reason.") \
    METRIC(REFUSED_INVALID, counter, "cache_refusals_total", "reason=\"invalid\"", "Requests refused, by reason.") \
    METRIC(REFUSED_TOO_LARGE, counter, "cache_refusals_total", "reason=\"too_large\"", "Requests refused, by reason.") \
    METRIC(REFUSED_UNAUTHENTICATED, counter, "cache_refusals_total", "reason=\"unauthenticated\"", "Requests refused, by reason.") \
    METRIC(REFUSED_DENIED, counter, "cache_refusals_total", "reason=\"denied\"", "Requests refused, by reason.") \
    METRIC(REFUSED_NO_SPACE, counter, "cache_refusals_total", "reason=\"no_space\"", "Requests refused, by reason.") \
    METRIC(REFUSED_UNAVAILABLE, counter, "cache_refusals_total", "reason=\"unavailable\"", "Requests refused, by reason.") \
    METRIC(UNLISTED_REQUESTS, counter, "cache_unlisted_requests_total", "", "Requests denied because ALLOWED_REPOSITORIES lacks their repository.") \
    METRIC(UPLOADED_BYTES, counter, "cache_transferred_bytes_total", "direction=\"upload\"", "Bytes of payloads received and sent.") \
    METRIC(DOWNLOADED_BYTES, counter, "cache_transferred_bytes_total", "direction=\"download\"", "Bytes of payloads received and sent.") \
    METRIC(REMOVED_EVICTED, counter, "cache_removals_total", "reason=\"evicted\"", "Cache Entries removed, by reason.") \
    METRIC(REMOVED_EXPIRED, counter, "cache_removals_total", "reason=\"expired\"", "Cache Entries removed, by reason.") \
    METRIC(REMOVED_RETENTION, counter, "cache_removals_total", "reason=\"retention\"", "Cache Entries removed, by reason.") \
    METRIC(REMOVED_NO_SPACE, counter, "cache_removals_total", "reason=\"no_space\"", "Cache Entries removed, by reason.") \
    METRIC(REMOVED_DELETED, counter, "cache_removals_total", "reason=\"deleted\"", "Cache Entries removed, by reason.") \
    METRIC(REMOVED_DANGLING, counter, "cache_removals_total", "reason=\"dangling\"", "Cache Entries removed, by reason.") \
    METRIC(REMOVED_DAMAGED, counter, "cache_removals_total", "reason=\"damaged\"", "Cache Entries removed, by reason.") \
    METRIC(REMOVED_UNSYNCED, counter, "cache_removals_total", "reason=\"unsynced\"", "Cache Entries removed, by reason.") \
    METRIC(UPLOADS, counter, "cache_uploads_total", "", "Uploads finalized.") \
    METRIC(ABANDONED_UPLOADS, counter, "cache_abandoned_uploads_total", "", "Uploads dropped because no byte arrived for too long.") \
    METRIC(DROPPED_SAVES, counter, "cache_dropped_saves_total", "", "Saves by BuildKit that were acknowledged, but could not be kept.") \
    METRIC(STORAGE_BYTES, gauge, "cache_storage_bytes", "", "Bytes of finalized payloads.") \
    METRIC(DATABASE_PAYLOAD_BYTES, gauge, "cache_database_payload_bytes", "", "Bytes of the small payloads that are kept in the database.") \
    METRIC(BUDGET_BYTES, gauge, "cache_storage_budget_bytes", "", "The Storage Budget, or 0 if there is none.") \
    METRIC(CAPACITY_BYTES, gauge, "cache_filesystem_capacity_bytes", "", "The Filesystem Capacity, or 0 on a bucket.") \
    METRIC(FREE_BYTES, gauge, "cache_filesystem_free_bytes", "", "Free space on the volume of the store, or 0 on a bucket.") \
    METRIC(ENTRIES, gauge, "cache_entries", "", "Cache Entries.") \
    METRIC(OPEN_UPLOADS, gauge, "cache_open_uploads", "", "Uploads that are not finalized yet.") \
    METRIC(LEASES, gauge, "cache_leases", "", "Live leases, of readers and of Merges.") \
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

/* Counted for each build tool, and apart from the Actions cache's lookups and saves. */
enum tool_metric {
    TOOL_HITS,
    TOOL_MISSES,
    TOOL_SAVES,
    TOOL_DUPLICATES,
    TOOL_UNKEPT,
    TOOL_UPLOADED_BYTES,
    TOOL_DOWNLOADED_BYTES,
    TOOL_METRIC_COUNT,
};

/* Ready when zeroed. */
struct metrics {
    _Atomic int64_t values[METRIC_COUNT];
    _Atomic int64_t tools[TOOL_COUNT][TOOL_METRIC_COUNT];
    struct histogram_family request_durations; /* by route */
    struct histogram eviction_ages;
};

static inline void metric_add(struct metrics *metrics, enum metric metric, int64_t amount)
{
    atomic_fetch_add_explicit(&metrics->values[metric], amount, memory_order_relaxed);
}

static inline void tool_metric_add(struct metrics *metrics, enum tool tool, enum tool_metric metric,
                                   int64_t amount)
{
    atomic_fetch_add_explicit(&metrics->tools[tool][metric], amount, memory_order_relaxed);
}

static inline void metric_set(struct metrics *metrics, enum metric metric, int64_t value)
{
    atomic_store_explicit(&metrics->values[metric], value, memory_order_relaxed);
}

static inline int64_t metric_value(const struct metrics *metrics, enum metric metric)
{
    return atomic_load_explicit(&metrics->values[metric], memory_order_relaxed);
}
