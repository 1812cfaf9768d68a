/* Neither probe looks at a dependency: taking every replica out for a database outage would stop
 * artifact calls too. */
#include "api/refusals.h"
#include "api/routes.h"

static enum status report_health(struct request *request, struct error *error)
{
    (void)error;
    buffer_append_text(&request->reply, "healthy");
    reply_with(request, HTTP_OK, TEXT_TYPE);
    return STATUS_OK;
}

static enum status report_readiness(struct request *request, struct error *error)
{
    (void)error;
    bool draining = ((const struct api_context *)request->context)->draining;
    buffer_append_text(&request->reply, draining ? "draining" : "ready");
    reply_with(request, draining ? HTTP_UNAVAILABLE : HTTP_OK, TEXT_TYPE);
    return STATUS_OK;
}

static const struct route routes[] = {
    {"GET", "/health", "health", report_health, NULL},
    {"GET", "/ready", "ready", report_readiness, NULL},
};

const struct route_table probe_routes = {
    .prefix = "",
    .quiet = true,
    .refuse = refuse_in_management_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
