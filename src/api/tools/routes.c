/* The routes that all build tools share. A build must pass whatever happens to the cache, so only
 * a bad token or a malformed request is refused. Any other get that fails is a miss, and any other
 * put is read to its end and gets the status that its tool takes calmly. */
#include "api/routes.h"

#include "api/guards.h"
#include "api/tools/adapters.h"
#include "base/text.h"
#include "engine/tools.h"
#include "engine/upload.h"

#include <strings.h>

#define TOOLS_PATH "/tools/"
/* A build makes thousands of calls, and one outage fails them all. */
#define WARNING_PAUSE_MS (10 * SECOND_MS)

struct call {
    struct tool_key key; /* its key is NULL if the path does not lead to one */
    const struct adapter *adapter;
    struct tool_writer *writer;
    int64_t received_bytes;
    struct download *download;

    /* The first failure that is not a refusal. */
    enum status status;
    struct error problem;
};

static void read_path(struct request *request, struct call *call)
{
    const char *name = request->path + strlen(request->mount) + strlen(TOOLS_PATH);
    enum tool tool = FIRST_BUILD_TOOL;
    while (!text_after(name, tool_names[tool]))
        tool++;
    /* Tools join their paths to a base URL as text, and that may end with a slash. */
    const char *rest = name + strlen(tool_names[tool]);
    rest += strspn(rest, "/");

    call->adapter = &adapters[tool];
    call->key = (struct tool_key){.tool = tool,
                                  .key = text_after(rest, call->adapter->key_prefix),
                                  .client = request_header(request, "User-Agent")};
    request_note(request, LOG_TEXT("tool", tool_names[tool]));
    request_note(request, LOG_TEXT("key", call->key.key));
}

static void warn_seldom(struct request *request, const struct call *call)
{
    struct api_context *context = request->context;
    int64_t now = monotonic_ms();
    int64_t due = context->tool_warning_due_ms;
    if (now >= due &&
        atomic_compare_exchange_strong(&context->tool_warning_due_ms, &due, now + WARNING_PAUSE_MS))
        log_event(
            context->services.runtime->log, LOG_WARNING, "a build tool is going without the cache",
            LOG_TEXT("tool", tool_names[call->key.tool]), LOG_TEXT("error", call->problem.message));
}

/* Takes the status of a step that has described its failure in `call->problem`. */
static enum status refuse_if_bad(struct call *call, enum status status, struct error *error)
{
    if (status == STATUS_INVALID || status == STATUS_UNAUTHENTICATED)
        return fail(error, status, "%s", call->problem.message);
    call->status = status;
    return STATUS_OK;
}

static enum status guard_tool(struct request *request, struct error *error)
{
    struct call *call = request->state = arena_allocate(&request->arena, sizeof *call);
    read_path(request, call);
    enum status status = guard_job_token(request, basic_or_bearer_token(request), &call->problem);
    call->key.job = request->job;
    if (status == STATUS_DENIED || status == STATUS_UNAVAILABLE)
        warn_seldom(request, call);
    return refuse_if_bad(call, status, error);
}

/* Nx shows the reason for a 401 only if its type has no charset. */
static void reply_with_reason(struct request *request, enum http_code code, const char *reason)
{
    buffer_append_text(&request->reply, reason);
    reply_with(request, code, "text/plain");
}

static enum http_code code_of(enum status status)
{
    switch (status) {
    case STATUS_OK:
        return HTTP_OK;
    case STATUS_INVALID:
        return HTTP_BAD_REQUEST;
    case STATUS_UNAUTHENTICATED:
        return HTTP_UNAUTHORIZED;
    case STATUS_DENIED:
        return HTTP_FORBIDDEN;
    case STATUS_TOO_LARGE:
    case STATUS_NO_SPACE:
        return HTTP_CONTENT_TOO_LARGE;
    default:
        return HTTP_UNAVAILABLE;
    }
}

static void refuse(struct request *request, const struct refusal *refusal)
{
    if (refusal->status == STATUS_UNAUTHENTICATED)
        reply_header(request, "WWW-Authenticate", "Basic realm=\"actions-cached\"");
    reply_with_reason(request, refusal->code ? refusal->code : code_of(refusal->status),
                      refusal->message);
}

static enum status answer_other(struct request *request, struct error *error)
{
    (void)error;
    const struct call *call = request->state;
    const struct adapter *adapter = call->adapter;
    if (!call->key.key || !adapter->answer_other || !adapter->answer_other(request, call->key.key))
        reply_with_reason(request, HTTP_NOT_FOUND, "this tool has no such call");
    return STATUS_OK;
}

static void count(const struct request *request, enum tool_metric metric, int64_t amount)
{
    const struct call *call = request->state;
    tool_metric_add(services_of(request)->runtime->metrics, call->key.tool, metric, amount);
}

/* A part of a payload, or an encoded one, would later be served as if it were the payload. */
static enum status check_body_is_payload(const struct request *request, struct error *error)
{
    const char *encoding = request_header(request, "Content-Encoding");
    if (request_header(request, "Content-Range"))
        return fail(error, STATUS_INVALID, "send the whole payload, with no Content-Range");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return fail(error, STATUS_INVALID, "send the payload as it is, with no Content-Encoding");
    return STATUS_OK;
}

/* The values of the adapter's headers, a line each. */
static enum status pack_headers(struct request *request, struct buffer *packed, struct error *error)
{
    const struct call *call = request->state;
    for (const char *const *name = call->adapter->kept_headers; *name; name++) {
        const char *value = request_header(request, *name);
        buffer_format(packed, "%s\n", value ? value : "");
        if (packed->overflowed || !text_is_valid(buffer_bytes(packed)))
            return fail(error, STATUS_INVALID, "%s is too long, or is not text", *name);
    }
    return STATUS_OK;
}

static void send_headers(struct request *request, char *packed)
{
    const struct call *call = request->state;
    for (const char *const *name = call->adapter->kept_headers; *name && packed; name++) {
        const char *value = strsep(&packed, "\n");
        if (*value)
            reply_header(request, *name, value);
    }
}

static void close_download(void *download)
{
    download_close(download);
}

static enum status send_piece(void *context, char *data, size_t *size, struct error *error)
{
    const struct request *request = context;
    const struct call *call = request->state;
    enum status status = download_send(call->download, data, size, error);
    if (status == STATUS_OK)
        count(request, TOOL_DOWNLOADED_BYTES, (int64_t)*size);
    return status;
}

static enum status send_hit(struct request *request, struct tool_hit *hit, struct error *error)
{
    struct call *call = request->state;
    const int64_t size = download_size(hit->download);
    call->download = hit->download;
    request_defer(request, close_download, hit->download);
    request_note(request, LOG_NUMBER("bytes", size));
    enum status status = reply_with_stream(request, HTTP_OK, size, send_piece, request, error);
    if (status == STATUS_OK)
        send_headers(request, hit->headers);
    return status;
}

static enum status get(struct request *request, struct error *error)
{
    struct call *call = request->state;
    const struct adapter *adapter = call->adapter;
    if (!call->key.key)
        return answer_other(request, error);
    if (adapter->answer_other && adapter->answer_other(request, call->key.key))
        return STATUS_OK;

    struct tool_hit hit;
    enum status status = call->status;
    if (status == STATUS_OK)
        status = engine_tool_get(services_of(request)->engine, &call->key, &hit, &call->problem);
    if (status == STATUS_OK)
        status = send_hit(request, &hit, &call->problem);
    if (status != STATUS_OK) {
        buffer_clear(&request->reply);
        reply_with_reason(request, HTTP_NOT_FOUND, call->problem.message);
    }
    return refuse_if_bad(call, status, error);
}

static void close_writer(void *context)
{
    struct call *call = context;
    if (call->writer)
        tool_writer_close(call->writer);
    call->writer = NULL;
}

static enum status take_piece(struct request *request, struct bytes piece, struct error *error)
{
    struct call *call = request->state;
    call->received_bytes += (int64_t)piece.size;
    if (!call->writer)
        return STATUS_OK;
    enum status status = tool_write(call->writer, piece, &call->problem);
    if (status != STATUS_OK)
        close_writer(call);
    return refuse_if_bad(call, status, error);
}

static enum status drop_body(struct request *request, struct error *error)
{
    (void)error;
    request_stream_body(request, take_piece, NULL);
    return STATUS_OK;
}

static enum status begin_put(struct request *request, struct error *error)
{
    struct call *call = request->state;
    request_stream_body(request, take_piece, NULL);
    if (!call->key.key)
        return fail(error, STATUS_INVALID, "this tool's paths start with /%s",
                    call->adapter->key_prefix);
    if (call->status != STATUS_OK)
        return STATUS_OK;

    const size_t capacity = TOOL_HEADERS_MAX_BYTES + 1;
    struct buffer headers = buffer_over(arena_allocate(&request->arena, capacity), capacity);
    enum status status = check_body_is_payload(request, error);
    if (status == STATUS_OK)
        status = pack_headers(request, &headers, error);
    if (status != STATUS_OK)
        return status;

    const struct tool_put put = {call->key,
                                 request->declared_size < 0 ? SIZE_UNKNOWN : request->declared_size,
                                 headers.data};
    status = engine_tool_put(services_of(request)->engine, &put, &call->writer, &call->problem);
    request_defer(request, close_writer, call);
    if (status != STATUS_OK)
        close_writer(call);
    return refuse_if_bad(call, status, error);
}

static void reply_to_write(struct request *request)
{
    const struct call *call = request->state;
    if (call->status == STATUS_OK) {
        reply_with(request, HTTP_OK, NULL);
        return;
    }
    request_note(request, LOG_TEXT("not_kept", call->problem.message));
    if (call->status != STATUS_EXISTS && call->status != STATUS_DENIED)
        warn_seldom(request, call);
    enum http_code code =
        call->status == STATUS_EXISTS ? call->adapter->duplicate_code : call->adapter->unkept_code;
    reply_with_reason(request, code ? code : code_of(call->status), call->problem.message);
}

static enum status finish_put(struct request *request, struct error *error)
{
    struct call *call = request->state;
    request_note(request, LOG_NUMBER("bytes", call->received_bytes));
    count(request, TOOL_UPLOADED_BYTES, call->received_bytes);
    enum status status = call->writer ? tool_commit(call->writer, &call->problem) : call->status;
    enum tool_metric unsaved = status == STATUS_EXISTS ? TOOL_DUPLICATES : TOOL_UNKEPT;
    count(request, status == STATUS_OK ? TOOL_SAVES : unsaved, 1);
    status = refuse_if_bad(call, status, error);
    if (status == STATUS_OK)
        reply_to_write(request);
    return status;
}

static enum status delete_entry(struct request *request, struct error *error)
{
    struct call *call = request->state;
    if (!call->key.key)
        return answer_other(request, error);
    enum status status = call->status;
    if (status == STATUS_OK)
        status = engine_tool_delete(services_of(request)->engine, &call->key, &call->problem);
    status = refuse_if_bad(call, status == STATUS_ABSENT ? STATUS_OK : status, error);
    if (status == STATUS_OK)
        reply_to_write(request);
    return status;
}

static const struct route routes[] = {
    {"GET", "/**", "tool get", get, NULL},
    {"PUT", "/**", "tool put", finish_put, begin_put},
    {"DELETE", "/**", "tool delete", delete_entry, NULL},
    {"POST", "/**", "tool post", answer_other, drop_body},
};

#define TOOL_TABLE(name)                                                                       \
    {                                                                                          \
        .prefix = "/tools/" name, .served_anywhere = true, .quiet = true, .guard = guard_tool, \
        .refuse = refuse, .routes = routes, .route_count = COUNT_OF(routes)                    \
    }

const struct route_table http_tool_routes = TOOL_TABLE("http");
const struct route_table turbo_routes = TOOL_TABLE("turbo");
const struct route_table nx_routes = TOOL_TABLE("nx");
const struct route_table gradle_routes = TOOL_TABLE("gradle");
const struct route_table bazel_routes = TOOL_TABLE("bazel");
const struct route_table ccache_routes = TOOL_TABLE("ccache");
