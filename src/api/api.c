#include "api/routes.h"

#include "base/http_client.h"
#include "base/process.h"
#include "engine/copy.h"
#include "http/capacity.h"
#include "http/server.h"

#include <stdlib.h>

/* A key of /tools/http may hold any other table's prefix, so that comes first. Tables at the root
 * fit every path, so they come last. */
#define TOOL_TABLES \
    &http_tool_routes, &turbo_routes, &nx_routes, &gradle_routes, &bazel_routes, &ccache_routes
#define JOB_TABLES                                                                                 \
    TOOL_TABLES, &twirp_routes, &blob_routes, &v1_routes, &proxied_download_routes, &gitea_routes, \
        &job_routes, &passthrough_routes, &webhook_routes
#define MANAGEMENT_TABLES                                                                  \
    &token_routes, &cache_tier_routes, &entry_routes, &maintenance_routes, &report_routes, \
        &explanation_routes, &status_routes, &rules_routes, &copy_routes, &export_routes,  \
        &description_routes, &gh_cache_routes, &dashboard_routes, &metrics_routes, &probe_routes

static const struct route_table *const all_tables[] = {JOB_TABLES, MANAGEMENT_TABLES,
                                                       &connect_script_routes, NULL};
static const struct route_table *const job_tables[] = {JOB_TABLES, &gh_cache_job_routes,
                                                       &probe_routes, &connect_script_routes, NULL};
static const struct route_table *const management_tables[] = {MANAGEMENT_TABLES, NULL};

enum {
    RESULTS_CONNECTIONS = 64,
    MANAGEMENT_CONNECTIONS = 128,
    SEARCHES_AT_ONCE = 2,
};

struct api {
    struct api_context context;
    struct tls *tls;
    int64_t connection_limit;
    struct server *servers[2]; /* on PORT, and on MANAGEMENT_PORT */
    size_t server_count;
};

static enum status add_server(struct api *api, int64_t port, int64_t connection_limit,
                              const struct route_table *const *tables, struct error *error)
{
    const struct runtime *runtime = api->context.services.runtime;
    struct server_plan plan = {
        .runtime = runtime,
        .host = runtime->settings->host,
        .port = (int)port,
        .connection_limit = connection_limit,
        .tls = api->tls,
        .tables = tables,
        .context = &api->context,
    };
    enum status status = server_open(&plan, &api->servers[api->server_count], error);
    if (status == STATUS_OK)
        api->server_count++;
    return status;
}

enum status api_open(const struct services *services, struct api **api, struct error *error)
{
    const struct settings *settings = services->runtime->settings;
    struct api *opened = allocate(sizeof *opened);
    opened->context.services = *services;
    opened->context.results_client = http_client_open(RESULTS_CONNECTIONS);
    opened->context.copy_client = http_client_open(COPY_STREAMS);
    bool has_few_handles = settings->db_postgres_pool_size < 2L * SEARCHES_AT_ONCE;
    sem_init(&opened->context.search_turns, 0, has_few_handles ? 1 : SEARCHES_AT_ONCE);
    opened->connection_limit =
        connections_within(process_limits_claim(), settings->max_connections);

    enum status status = STATUS_OK;
    if (settings->tls_cert_file)
        status = tls_open(settings->tls_cert_file, settings->tls_key_file, &opened->tls, error);
    if (status == STATUS_OK)
        status = add_server(opened, settings->port, opened->connection_limit,
                            settings->management_port ? job_tables : all_tables, error);
    if (status == STATUS_OK && settings->management_port)
        status = add_server(opened, settings->management_port,
                            (int64_t)pool_size_within_descriptor_limit(MANAGEMENT_CONNECTIONS),
                            management_tables, error);
    if (status == STATUS_OK)
        *api = opened;
    else
        api_close(opened);
    return status;
}

void api_serve(struct api *api)
{
    const struct runtime *runtime = api->context.services.runtime;
    const char *host = runtime->settings->host;
    struct buffer url = buffer_with_limit(KIB);
    buffer_format(&url, strchr(host, ':') ? "%s://[%s]:%d/" : "%s://%s:%d/",
                  api->tls ? "https" : "http", host, server_port(api->servers[0]));
    log_event(runtime->log, LOG_INFO, "listening", LOG_TEXT("url", buffer_text(&url)),
              LOG_NUMBER("max_connections", api->connection_limit));
    buffer_free(&url);

    for (size_t index = 0; index < api->server_count; index++)
        server_start(api->servers[index]);
}

void api_reload(struct api *api)
{
    struct log *log = api->context.services.runtime->log;
    struct error error;
    if (!api->tls)
        log_message(log, LOG_INFO, "there is no certificate to reload");
    else if (tls_reload(api->tls, &error) == STATUS_OK)
        log_message(log, LOG_INFO, "certificate reloaded");
    else
        log_event(log, LOG_ERROR, "keeping the old certificate", LOG_TEXT("error", error.message));
}

void api_drain(struct api *api)
{
    const struct runtime *runtime = api->context.services.runtime;
    api->context.draining = true;
    server_wind_down(api->servers[0]);
    sleep_ms(runtime->settings->shutdown_delay_seconds * SECOND_MS);

    int64_t deadline = monotonic_ms() + runtime->settings->shutdown_timeout_seconds * SECOND_MS;
    size_t unfinished = 0;
    for (size_t index = 0; index < api->server_count; index++)
        unfinished += server_drain(api->servers[index], deadline);
    if (unfinished > 0)
        log_event(runtime->log, LOG_WARNING, "SHUTDOWN_TIMEOUT_SECONDS has passed",
                  LOG_NUMBER("connections_cut", unfinished));
}

void api_close(struct api *api)
{
    if (!api)
        return;
    for (size_t index = 0; index < api->server_count; index++)
        server_close(api->servers[index]);
    tls_close(api->tls);
    http_client_close(api->context.results_client);
    http_client_close(api->context.copy_client);
    sem_destroy(&api->context.search_turns);
    free(api);
}
