/* Results Passthrough. A runner has one address for all Results services, so artifact calls come
 * here too, and go on to the Default Results Origin.
 *
 * 1. A call goes to that origin only, and below /twirp/. One for its CacheService goes only by way
 *    of twirp.c, for a job that is not admitted.
 * 2. The origin judges the token. Nothing here needs the database, the store or the issuer.
 * 3. A call is forwarded once. Sent round in a circle, it would take every connection there is. */
#include "api/actions/passthrough.h"

#include "api/guards.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "base/http_client.h"

enum {
    /* Clients give up after 3 minutes. */
    TIMEOUT_MS = 2 * MINUTE_MS,
    BODY_MAX_BYTES = 1 * MIB,
    REPLY_MAX_BYTES = 16 * MIB,
    /* As much as a download buffers. Only a reply that accepts the call may be larger. */
    UNCOUNTED_REPLY_BYTES = 256 * KIB,
};

static const char *const request_headers[] = {"Authorization", "Content-Type", "Accept",
                                              "User-Agent"};
static const char *const reply_headers[] = {"Content-Type", "Content-Encoding", "Retry-After",
                                            "X-GitHub-Request-Id"};

/* The names of services and methods need no escapes, so the origin cannot read the path otherwise
 * than we do. */
static bool is_plain_path(const struct request *request)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    char end = request->target[strspn(request->target, allowed)];
    return (end == '\0' || end == '?') && !strstr(request->path, "/.") &&
           !strcasestr(request->path, ".CacheService");
}

enum status passthrough_admit(const struct request *request, struct error *error)
{
    const struct settings *settings = services_of(request)->runtime->settings;
    const char *marks = request_header(request, FORWARDED_HEADER);
    if (marks && strstr(marks, FORWARDED_MARK))
        return fail(error, STATUS_CONFLICT,
                    "DEFAULT_ACTIONS_RESULTS_URL leads to a cache server: it must be the address "
                    "that a runner has before it is connected");
    if (!settings->given[SETTING_DEFAULT_ACTIONS_RESULTS_URL] &&
        !token_names_github(bearer_token(request)))
        return fail(error, STATUS_DENIED,
                    "github.com did not issue this token, so the call is forwarded only once the "
                    "cache server has DEFAULT_ACTIONS_RESULTS_URL set");
    return STATUS_OK;
}

static enum status guard_origin(struct request *request, struct error *error)
{
    request_note(request, LOG_TEXT("path", request->path));
    request_allow_body(request, BODY_MAX_BYTES, 1);
    if (!is_plain_path(request))
        return fail(error, STATUS_ABSENT, "%s is not a Results call that is forwarded",
                    request->path);
    return passthrough_admit(request, error);
}

static const char *join(struct arena *arena, const char *first, const char *between,
                        const char *last)
{
    char *text = arena_allocate(arena, strlen(first) + strlen(between) + strlen(last) + 1);
    stpcpy(stpcpy(stpcpy(text, first), between), last);
    return text;
}

static bool gather_reply(void *context, struct bytes piece)
{
    struct request *request = context;
    size_t size = request->reply.size + piece.size;

    if (size > UNCOUNTED_REPLY_BYTES && request->reply.size <= UNCOUNTED_REPLY_BYTES)
        request_allow_reply(request, REPLY_MAX_BYTES);
    buffer_append(&request->reply, piece.data, piece.size);
    return !request->reply.overflowed;
}

static void relay(struct request *request, const struct http_reply *reply)
{
    for (size_t index = 0; index < COUNT_OF(reply_headers); index++) {
        const char *value = http_reply_header(reply, reply_headers[index]);
        if (value)
            reply_header(request, reply_headers[index], value);
    }
    buffer_append(&request->reply, buffer_text(&reply->body), reply->body.size);
    reply_with(request, (enum http_code)reply->status, NULL);
}

enum status passthrough_forward(struct request *request, const char *target, struct error *error)
{
    const struct api_context *context = request->context;
    const char *origin = context->services.runtime->settings->default_actions_results_url;

    const char *headers[COUNT_OF(request_headers) + 2] = {FORWARDED_HEADER ": " FORWARDED_MARK};
    for (size_t index = 0, count = 1; index < COUNT_OF(request_headers); index++) {
        const char *value = request_header(request, request_headers[index]);
        if (value && !strpbrk(value, "\r\n"))
            headers[count++] = join(&request->arena, request_headers[index], ": ", value);
    }
    struct http_exchange exchange = {
        .method = request->method,
        .url = join(&request->arena, origin, "", target),
        .headers = headers,
        .timeout_ms = TIMEOUT_MS,
        .body = buffer_bytes(&request->body),
        .write_body = gather_reply,
        .context = request,
        .reply_limit_bytes = UNCOUNTED_REPLY_BYTES,
    };
    struct http_reply reply = {0};
    request->reply.limit = REPLY_MAX_BYTES;
    enum status status = http_client_send(context->results_client, &exchange, &reply, error);
    if (status == STATUS_OK)
        relay(request, &reply);
    else if (request->reply.overflowed)
        error_describe(error, "the Default Results Origin's reply is over %d bytes",
                       REPLY_MAX_BYTES);
    else
        error_describe(error, "the Default Results Origin did not answer: %s", error->message);
    http_reply_free(&reply);
    return status;
}

static enum status forward(struct request *request, struct error *error)
{
    return passthrough_forward(request, request->target, error);
}

static const struct route routes[] = {
    {NULL, "/**", "passthrough", forward, NULL},
};

const struct route_table passthrough_routes = {
    .prefix = "/twirp",
    .guard = guard_origin,
    .refuse = refuse_in_twirp_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
