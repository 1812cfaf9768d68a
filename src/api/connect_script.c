#include "api/connect_script.h"

#include "api/base_url.h"
#include "api/refusals.h"
#include "api/routes.h"

extern const char connect_script[];

void connect_script_append(struct buffer *script, const char *url)
{
    buffer_format(script, "%s\nurl='", connect_script);
    for (; *url; url++) {
        if (*url == '\'')
            buffer_append_text(script, "'\\''");
        else
            buffer_append(script, url, 1);
    }
    buffer_append_text(script, "'\nmain \"$@\"\n");
}

static enum status send_script(struct request *request, struct error *error)
{
    struct buffer url = buffer_with_limit(SIZE_MAX);
    enum status status = request_base_url(request, &url, error);
    if (status == STATUS_OK) {
        connect_script_append(&request->reply, buffer_text(&url));
        /* A shared cache must not give one client the URL that another's headers made. */
        reply_header(request, "Cache-Control", "no-store");
        reply_header(request, "X-Content-Type-Options", "nosniff");
        reply_with(request, HTTP_OK, TEXT_TYPE);
    }
    buffer_free(&url);
    return status;
}

static const struct route routes[] = {
    {"GET", "/connect.sh", "connect script", send_script, NULL},
};

const struct route_table connect_script_routes = {
    .prefix = "",
    .refuse = refuse_in_management_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
