/* The counters of the cache tiers. They are those of the replica that answers. */
#include "api/guards.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "base/text.h"
#include "engine/management.h"

#include <inttypes.h>

static void append_namespace(struct buffer *reply, const struct cache_counts *counts)
{
    buffer_format(reply,
                  "\"%s\":{\"mode\":\"%s\",\"hits\":%" PRId64 ",\"l1Hits\":%" PRId64
                  ",\"l2Hits\":%" PRId64 ",\"misses\":%" PRId64 ",\"errors\":%" PRId64 "}",
                  counts->name, counts->mode, counts->l1_hits + counts->l2_hits, counts->l1_hits,
                  counts->l2_hits, counts->misses, counts->errors);
}

static void append_valkey(struct buffer *reply, const struct l2_statistics *l2)
{
    char flushed_at[TIME_TEXT_BYTES];

    buffer_format(reply, "{\"state\":\"%s\",\"flushes\":%" PRId64,
                  l2->is_up ? "up" : (l2->is_enabled ? "down" : "disabled"), l2->flushes);
    if (l2->flushed_at > 0) {
        time_format(l2->flushed_at, flushed_at);
        buffer_format(reply, ",\"lastFlushAt\":\"%s\"", flushed_at);
    }
    if (l2->is_up) {
        buffer_format(reply,
                      ",\"memory\":{\"usedBytes\":%" PRId64 ",\"maxBytes\":%" PRId64
                      ",\"evictedKeys\":%" PRId64 ",\"policy\":",
                      l2->used_bytes, l2->max_bytes, l2->evicted_keys);
        buffer_append_json_string(reply, l2->eviction_policy);
        buffer_append_text(reply, "}");
    } else if (l2->is_enabled) {
        buffer_append_text(reply, ",\"problem\":");
        buffer_append_json_string(reply, l2->problem.message);
    }
    buffer_append_text(reply, "}");
}

static enum status report_statistics(struct request *request, struct error *error)
{
    struct buffer *reply = &request->reply;
    struct cache_statistics statistics;

    (void)error;
    engine_cache_statistics(services_of(request)->engine, &statistics);
    for (size_t index = 0; index < COUNT_OF(statistics.namespaces); index++) {
        buffer_append_text(reply, index == 0 ? "{\"namespaces\":{" : ",");
        append_namespace(reply, &statistics.namespaces[index]);
    }
    buffer_append_text(reply, "},\"valkey\":");
    append_valkey(reply, &statistics.l2);
    buffer_append_text(reply, "}");
    reply_with(request, HTTP_OK, JSON_TYPE);
    return STATUS_OK;
}

static enum status reset_statistics(struct request *request, struct error *error)
{
    engine_reset_cache_statistics(services_of(request)->engine);
    return report_statistics(request, error);
}

static const struct route routes[] = {
    {"GET", "/stats", "cache statistics", report_statistics, NULL},
    {"POST", "/metrics/reset", "reset cache statistics", reset_statistics, NULL},
};

const struct route_table cache_tier_routes = {
    .prefix = "/admin/api/cache",
    .guard = guard_management_key,
    .refuse = refuse_in_management_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
