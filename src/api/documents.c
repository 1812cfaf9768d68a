/* The files built into the binary: the dashboard, and the management API's description. They hold
 * no data, so they need no key; the dashboard asks for it and calls the API. */
#include "api/management/management.h"

#define SCRIPT_TYPE "text/javascript; charset=utf-8"

extern const char dashboard_index[], dashboard_style[], dashboard_main[], dashboard_api[],
    dashboard_page[], dashboard_charts[], dashboard_misses[], dashboard_entries[],
    dashboard_health[], dashboard_search[], openapi_description[];

static enum status send_document(struct request *request, const char *text, const char *type)
{
    buffer_append_text(&request->reply, text);
    reply_header(request, "Content-Security-Policy",
                 "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                 "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
    reply_header(request, "X-Content-Type-Options", "nosniff");
    reply_header(request, "Cache-Control", "no-cache");
    reply_with(request, HTTP_OK, type);
    return STATUS_OK;
}

static enum status send_page(struct request *request, struct error *error)
{
    (void)error;
    return send_document(request, dashboard_index, "text/html; charset=utf-8");
}

static enum status send_part(struct request *request, struct error *error)
{
    static const struct {
        const char *name;
        const char *text;
        const char *type;
    } parts[] = {
        {"style.css", dashboard_style, "text/css; charset=utf-8"},
        {"main.js", dashboard_main, SCRIPT_TYPE},
        {"api.js", dashboard_api, SCRIPT_TYPE},
        {"page.js", dashboard_page, SCRIPT_TYPE},
        {"health.js", dashboard_health, SCRIPT_TYPE},
        {"search.js", dashboard_search, SCRIPT_TYPE},
        {"charts.js", dashboard_charts, SCRIPT_TYPE},
        {"misses.js", dashboard_misses, SCRIPT_TYPE},
        {"entries.js", dashboard_entries, SCRIPT_TYPE},
    };
    for (size_t index = 0; index < COUNT_OF(parts); index++)
        if (strcmp(parts[index].name, request->parameter) == 0)
            return send_document(request, parts[index].text, parts[index].type);
    return fail(error, STATUS_ABSENT, "the dashboard has no file %s", request->parameter);
}

static enum status send_description(struct request *request, struct error *error)
{
    (void)error;
    return send_document(request, openapi_description, JSON_TYPE);
}

static const struct route dashboard[] = {
    {"GET", "/", "dashboard", send_page, NULL},
    {"GET", "/dashboard/*", "dashboard", send_part, NULL},
};

const struct route_table dashboard_routes = {
    .prefix = "",
    .quiet = true,
    .refuse = refuse_in_management_form,
    .routes = dashboard,
    .route_count = COUNT_OF(dashboard),
};

static const struct route description[] = {
    {"GET", "/_docs/spec.json", "describe API", send_description, NULL},
};

const struct route_table description_routes = {
    .prefix = MANAGEMENT_PREFIX,
    .refuse = refuse_in_management_form,
    .routes = description,
    .route_count = COUNT_OF(description),
};
