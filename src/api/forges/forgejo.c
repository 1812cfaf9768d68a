/* A Forgejo job talks to a proxy in its runner, which signs each request and passes on v1 alone. */
#include "api/forges/forges.h"
#include "api/routes.h"
#include "auth/forge.h"
#include "auth/signed_url.h"
#include "base/text.h"

#define HEADER_PREFIX "Forgejo-Cache-"

static const char *header_or_empty(const struct request *request, const char *name)
{
    const char *value = request_header(request, name);
    return value ? value : "";
}

bool is_from_forgejo(const struct request *request)
{
    return services_of(request)->runtime->settings->runner_cache_secret &&
           request_header(request, HEADER_PREFIX "MAC");
}

enum status forgejo_identify(struct request *request, struct error *error)
{
    const struct runtime *runtime = services_of(request)->runtime;
    const struct forgejo_headers headers = {
        .repository = header_or_empty(request, HEADER_PREFIX "Repo"),
        .run = header_or_empty(request, HEADER_PREFIX "RunNumber"),
        .timestamp = header_or_empty(request, HEADER_PREFIX "Timestamp"),
        .isolation_key = header_or_empty(request, HEADER_PREFIX "WriteIsolationKey"),
        .mac = header_or_empty(request, HEADER_PREFIX "MAC"),
        .job = header_or_empty(request, HEADER_PREFIX "RunId"),
    };
    struct forge_job *forge = arena_allocate(&request->arena, sizeof *forge);
    enum status status = forgejo_job(runtime->settings->runner_cache_secret, &headers,
                                     clock_now(runtime->clock), forge, error);
    if (status == STATUS_OK)
        request->job = &forge->job;
    return status;
}

const char *forgejo_proxy(const struct request *request)
{
    return header_or_empty(request, HEADER_PREFIX "Host");
}

/* Neither header is signed, but the URL goes only to whoever sent them. */
enum status forgejo_download_url(const struct request *request, struct location_id location,
                                 struct buffer *url, struct error *error)
{
    const char *proxy = forgejo_proxy(request);
    const char *job = header_or_empty(request, HEADER_PREFIX "RunId");
    if (!*proxy || !*job)
        return fail(error, STATUS_INVALID,
                    HEADER_PREFIX "Host and " HEADER_PREFIX "RunId must name the runner's proxy");
    buffer_append_url_escaped(url, proxy, ":/[]%");
    buffer_append_text(url, proxy[strlen(proxy) - 1] == '/' ? "" : "/");
    buffer_append_url_escaped(url, job, "");
    buffer_append_text(url, "/_apis/artifactcache/artifacts/");
    signed_url_append_end(services_of(request)->auth, DIRECTION_DOWNLOAD, location,
                          request->job_tag, url);
    return STATUS_OK;
}
