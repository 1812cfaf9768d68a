/* The part of Azure Blob Storage that cache clients use, on signed URLs. The URL is the whole
 * authority: these requests carry no token. */
#include "api/actions/block_list.h"
#include "api/actions/calls.h"
#include "api/actions/dropped_saves.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "auth/signed_url.h"
#include "base/text.h"
#include "engine/download.h"
#include "http/range.h"

#include <inttypes.h>
#include <strings.h>

enum operation {
    PUT_BLOB,
    PUT_BLOCK,
    APPEND_BLOCK,
    PUT_BLOCK_LIST,
    MARK_APPEND_BLOB, /* creating one, or sealing it */
    UNKNOWN_OPERATION,
};

/* BuildKit crashes on a reply that has no request id. Ours is the location, which the log shows. */
static enum status identify(struct request *request, struct error *error)
{
    (void)error;
    reply_header(request, "x-ms-request-id", request->parameter);
    request_note(request, LOG_TEXT("location", request->parameter));
    return STATUS_OK;
}

static enum status verify(const struct request *request, enum direction direction,
                          struct location_id *location, struct error *error)
{
    return signed_url_verify(services_of(request)->auth, direction, request->parameter,
                             request_query(request, "expires"), request_query(request, "sig"),
                             location, error);
}

static enum operation operation_of(const struct request *request)
{
    const char *component = request_query(request, "comp");
    if (!component) {
        const char *type = request_header(request, "x-ms-blob-type");
        return type && strcasecmp(type, "AppendBlob") == 0 ? MARK_APPEND_BLOB : PUT_BLOB;
    }
    if (strcmp(component, "block") == 0)
        return PUT_BLOCK;
    if (strcmp(component, "blocklist") == 0)
        return PUT_BLOCK_LIST;
    if (strcmp(component, "appendblock") == 0)
        return APPEND_BLOCK;
    return strcmp(component, "seal") == 0 ? MARK_APPEND_BLOB : UNKNOWN_OPERATION;
}

static enum status read_block_id(struct request *request, const char **name, struct error *error)
{
    const char *sent = request_query(request, "blockid");
    if (!sent || !*sent)
        return fail(error, STATUS_INVALID, "Put Block needs a blockid");
    /* Base64 has no spaces: each is a plus that was not escaped. */
    char *id = arena_text(&request->arena, bytes_of_text(sent));
    for (char *space = strchr(id, ' '); space; space = strchr(space, ' '))
        *space = '+';
    *name = id;
    return STATUS_OK;
}

static bool is_droppable(const struct request *request)
{
    return request_query(request, DROPPABLE_PARAMETER) != NULL;
}

static enum status begin_put(struct request *request, struct error *error)
{
    struct block_target *target = arena_allocate(&request->arena, sizeof *target);
    target->size = request->declared_size < 0 ? SIZE_UNKNOWN : request->declared_size;
    request->state = &target->upload;
    enum status status = verify(request, DIRECTION_UPLOAD, &target->upload, error);
    if (status != STATUS_OK)
        return status;

    switch (operation_of(request)) {
    case PUT_BLOB:
        target->kind = BLOCK_WHOLE;
        break;
    case PUT_BLOCK:
        target->kind = BLOCK_NAMED;
        status = read_block_id(request, &target->name, error);
        break;
    case APPEND_BLOCK:
        target->kind = BLOCK_APPENDED;
        break;
    case PUT_BLOCK_LIST:
        request_allow_body(request, BLOCK_LIST_MAX_BYTES);
        return STATUS_OK;
    case MARK_APPEND_BLOB:
        request_allow_body(request, 0);
        return STATUS_OK;
    case UNKNOWN_OPERATION:
        return fail(error, STATUS_INVALID, "comp must be block, blocklist, appendblock or seal");
    }
    struct block_call call = {.target = *target, .is_droppable = is_droppable(request)};
    return status == STATUS_OK ? call_begin_block(request, call, error) : status;
}

static enum status put_block_list(struct request *request, struct location_id upload,
                                  struct error *error)
{
    struct listed_blocks list;
    enum status status =
        block_list_parse(buffer_bytes(&request->body), &request->arena, &list, error);
    if (status != STATUS_OK)
        return status;
    request_note(request, LOG_NUMBER("blocks", list.count));

    struct save_step step = {
        .request = request, .is_droppable = is_droppable(request), .needs_blocks = true};
    status = save_step_begin(&step, error);
    if (status == STATUS_OK)
        status = engine_set_block_list(services_of(request)->engine, upload, list.names, list.count,
                                       error);
    return save_step_end(&step, status, error);
}

static enum status finish_put(struct request *request, struct error *error)
{
    enum operation operation = operation_of(request);
    reply_with(request, HTTP_CREATED, NULL);
    if (operation != PUT_BLOCK_LIST && operation != MARK_APPEND_BLOB)
        return call_commit_block(request, error);

    const struct location_id *upload = request->state;
    return operation == PUT_BLOCK_LIST
               ? put_block_list(request, *upload, error)
               : engine_touch_upload(services_of(request)->engine, *upload, error);
}

static void close_download(void *download)
{
    download_close(download);
}

static enum status read_download(void *download, char *data, size_t *size, struct error *error)
{
    return download_read(download, data, size, error);
}

/* A location that is gone is 404 even if its URL has expired too: after a 403 BuildKit looks the
 * key up again, and older releases crash if that misses. */
static enum status open_download(struct request *request, struct download **download,
                                 struct error *error)
{
    struct location_id location;
    enum status verdict = verify(request, DIRECTION_DOWNLOAD, &location, error);
    if (verdict != STATUS_OK && verdict != STATUS_DENIED)
        return verdict;

    struct error failure;
    enum status status =
        engine_open_download(services_of(request)->engine, location, download, &failure);
    if (status != STATUS_OK)
        return fail(error, status, "%s", failure.message);
    request_defer(request, close_download, *download);
    return verdict;
}

static enum status refuse_range(struct request *request, int64_t size)
{
    char text[64];
    text_format(text, sizeof text, "bytes */%" PRId64, size);
    reply_header(request, "Content-Range", text);
    refuse_in_azure_form(request, &(struct refusal){STATUS_INVALID, HTTP_RANGE_NOT_SATISFIABLE,
                                                    "the range lies outside the payload"});
    return STATUS_OK;
}

static enum status send_range(struct request *request, struct download *download,
                              struct range range, enum http_code code, struct error *error)
{
    request_note(request, LOG_NUMBER("bytes", range.length));
    reply_header(request, "Accept-Ranges", "bytes");
    enum status status = STATUS_OK;
    if (range.length > 0 && strcmp(request->method, "HEAD") != 0) {
        metric_add(services_of(request)->runtime->metrics, METRIC_DOWNLOADED_BYTES, range.length);
        status = download_select(download, range.offset, range.length, error);
    }
    if (status == STATUS_OK)
        status = reply_with_stream(request, code, range.length, read_download, download, error);
    return status;
}

static enum status get_blob(struct request *request, struct error *error)
{
    struct download *download;
    enum status status = open_download(request, &download, error);
    if (status != STATUS_OK)
        return status;
    int64_t size = download_size(download);

    const char *header = request_header(request, "x-ms-range");
    if (!header)
        header = request_header(request, "Range");
    if (!header)
        return send_range(request, download, (struct range){0, size}, HTTP_OK, error);

    struct range range;
    status = range_parse(header, size, &range, error);
    if (status != STATUS_OK)
        return status;
    if (range.length == 0)
        return refuse_range(request, size);
    status = send_range(request, download, range, HTTP_PARTIAL_CONTENT, error);
    if (status == STATUS_OK) {
        char text[80];
        text_format(text, sizeof text, "bytes %" PRId64 "-%" PRId64 "/%" PRId64, range.offset,
                    range.offset + range.length - 1, size);
        reply_header(request, "Content-Range", text);
    }
    return status;
}

static enum status refuse_direction(struct request *request, struct error *error)
{
    return fail(error, STATUS_DENIED, "this URL does not allow %s", request->method);
}

static const struct route routes[] = {
    {"GET", "/download/*", "download", get_blob, NULL},
    {"PUT", "/upload/*", "upload", finish_put, begin_put},
    {"PUT", "/download/*", "upload", refuse_direction, refuse_direction},
    {"GET", "/upload/*", "download", refuse_direction, NULL},
};

const struct route_table blob_routes = {
    .prefix = "/blobs",
    .served_anywhere = true,
    .guard = identify,
    .refuse = refuse_in_azure_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
