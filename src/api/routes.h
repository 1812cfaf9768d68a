/* What the files of api/ share. To add routes, define a table in a file of its own, declare it
 * here, and list it in api.c. */
#pragma once

#include "api/api.h"
#include "http/router.h"

#include <semaphore.h>
#include <stdatomic.h>

/* Every request's context. */
struct api_context {
    struct services services;
    struct http_client *results_client;
    struct http_client *copy_client;
    sem_t search_turns; /* see search_begin */
    atomic_bool draining;
    _Atomic int64_t drop_saves_until; /* see dropped_saves.c */
    _Atomic int64_t tool_warning_due_ms;
};

static inline const struct services *services_of(const struct request *request)
{
    return &((const struct api_context *)request->context)->services;
}

extern const struct route_table http_tool_routes;
extern const struct route_table turbo_routes;
extern const struct route_table nx_routes;
extern const struct route_table gradle_routes;
extern const struct route_table bazel_routes;
extern const struct route_table ccache_routes;
extern const struct route_table twirp_routes;
extern const struct route_table blob_routes;
extern const struct route_table v1_routes;
extern const struct route_table proxied_download_routes;
extern const struct route_table gitea_routes;
extern const struct route_table job_routes;
extern const struct route_table passthrough_routes;
extern const struct route_table webhook_routes;
extern const struct route_table gh_cache_routes;
extern const struct route_table gh_cache_job_routes;
extern const struct route_table cache_tier_routes;
extern const struct route_table token_routes;
extern const struct route_table entry_routes;
extern const struct route_table maintenance_routes;
extern const struct route_table copy_routes;
extern const struct route_table export_routes;
extern const struct route_table report_routes;
extern const struct route_table explanation_routes;
extern const struct route_table status_routes;
extern const struct route_table rules_routes;
extern const struct route_table description_routes;
extern const struct route_table dashboard_routes;
extern const struct route_table connect_script_routes;
extern const struct route_table metrics_routes;
extern const struct route_table probe_routes;
