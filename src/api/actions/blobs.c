/* The part of Azure Blob Storage that cache clients use, on signed URLs. The URL is the whole
 * authority: these requests carry no token. */
#include "api/actions/blob_features.h"
#include "api/actions/block_list.h"
#include "api/actions/calls.h"
#include "api/actions/copy_source.h"
#include "api/actions/dropped_saves.h"
#include "api/base_url.h"
#include "api/forges/forges.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "auth/signed_url.h"
#include "base/text.h"
#include "engine/download.h"
#include "http/range.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

enum {
    /* Each short element becomes a name, and then an extent. */
    BLOCK_LIST_EXPANSION = 8
};

enum operation {
    PUT_BLOB,
    PUT_BLOCK,
    PUT_BLOCK_FROM_URL,
    APPEND_BLOCK,
    PUT_BLOCK_LIST,
    MARK_APPEND_BLOB, /* creating one, or sealing it */
};

struct put {
    enum operation operation;
    struct block_call call;
};

/* BuildKit crashes on a reply that has no request id. Ours is the location, which the log shows. */
static enum status identify(struct request *request, struct error *error)
{
    (void)error;
    reply_header(request, "x-ms-request-id", request->parameter);
    request_note(request, LOG_TEXT("location", request->parameter));
    return STATUS_OK;
}

static enum status verify(struct request *request, enum direction direction,
                          struct location_id *location, struct error *error)
{
    const char *signature = request_query(request, "sig");
    enum status status =
        signed_url_verify(services_of(request)->auth, direction, request->parameter,
                          request_query(request, "expires"), signature, location, error);
    request->is_authenticated = status == STATUS_OK;
    request->job_tag = status == STATUS_OK ? signed_url_job_tag(signature) : 0;
    return status;
}

static enum status read_blob_type(const struct request *request, enum operation *operation,
                                  struct error *error)
{
    const char *type = request_header(request, "x-ms-blob-type");
    if (!type || strcasecmp(type, "BlockBlob") == 0)
        *operation = PUT_BLOB;
    else if (strcasecmp(type, "AppendBlob") == 0)
        *operation = MARK_APPEND_BLOB;
    else
        return fail(error, STATUS_INVALID,
                    "x-ms-blob-type must be BlockBlob or AppendBlob, not \"%s\"", type);
    return STATUS_OK;
}

static enum status read_operation(const struct request *request, enum operation *operation,
                                  struct error *error)
{
    const char *component = request_query(request, "comp");
    bool is_block = component && strcmp(component, "block") == 0;
    bool has_source = request_header(request, COPY_SOURCE_HEADER) != NULL;
    if (has_source && !is_block)
        return fail(error, STATUS_INVALID, COPY_SOURCE_HEADER " is implemented only for Put Block");
    if (!has_source && request_header(request, "x-ms-source-range"))
        return fail(error, STATUS_INVALID, "x-ms-source-range needs " COPY_SOURCE_HEADER);

    if (!component)
        return read_blob_type(request, operation, error);
    if (is_block)
        *operation = has_source ? PUT_BLOCK_FROM_URL : PUT_BLOCK;
    else if (strcmp(component, "blocklist") == 0)
        *operation = PUT_BLOCK_LIST;
    else if (strcmp(component, "appendblock") == 0)
        *operation = APPEND_BLOCK;
    else if (strcmp(component, "seal") == 0)
        *operation = MARK_APPEND_BLOB;
    else
        return fail(error, STATUS_INVALID,
                    "comp must be block, blocklist, appendblock or seal, not \"%s\"", component);
    return STATUS_OK;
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

static enum status prepare_for_body(struct request *request, struct put *put, struct error *error)
{
    switch (put->operation) {
    case PUT_BLOB:
        put->call.target.kind = BLOCK_WHOLE;
        /* Here the blob is the body, and Azure lets the blob's checksum take precedence. */
        if (request_header(request, "x-ms-blob-content-md5"))
            put->call.checksums.md5 = "x-ms-blob-content-md5";
        return call_begin_block(request, put->call, error);
    case APPEND_BLOCK:
        put->call.target.kind = BLOCK_APPENDED;
        return call_begin_block(request, put->call, error);
    case PUT_BLOCK:
        return call_begin_block(request, put->call, error);
    default:
        request_allow_body(request, put->operation == PUT_BLOCK_LIST ? BLOCK_LIST_MAX_BYTES : 0,
                           BLOCK_LIST_EXPANSION);
        return STATUS_OK;
    }
}

static enum status begin_put(struct request *request, struct error *error)
{
    struct put *put = arena_allocate(&request->arena, sizeof *put);
    struct block_target *target = &put->call.target;
    request->state = put;
    put->call = (struct block_call){
        .target = {.kind = BLOCK_NAMED,
                   .size = request->declared_size < 0 ? SIZE_UNKNOWN : request->declared_size},
        .is_droppable = request_query(request, DROPPABLE_PARAMETER) != NULL,
        .checksums = {"Content-MD5", "x-ms-content-crc64"},
    };

    enum status status = verify(request, DIRECTION_UPLOAD, &target->upload, error);
    if (status == STATUS_OK)
        status = read_operation(request, &put->operation, error);
    if (status == STATUS_OK)
        status = blob_features_check(request, error);
    if (status == STATUS_OK &&
        (put->operation == PUT_BLOCK || put->operation == PUT_BLOCK_FROM_URL))
        status = read_block_id(request, &target->name, error);
    return status == STATUS_OK ? prepare_for_body(request, put, error) : status;
}

static enum status put_block_list(struct request *request, const struct block_call *call,
                                  struct error *error)
{
    struct client_checksums *checksums = client_checksums_open(request, call->checksums);
    client_checksums_add(checksums, buffer_bytes(&request->body));
    struct listed_blocks list;
    enum status status = client_checksums_verify(checksums, error);
    if (status == STATUS_OK)
        status = block_list_parse(buffer_bytes(&request->body), &request->arena, &list, error);
    if (status != STATUS_OK)
        return status;
    request_note(request, LOG_NUMBER("blocks", list.count));

    struct save_step step = {
        .request = request, .is_droppable = call->is_droppable, .needs_blocks = true};
    status = save_step_begin(&step, error);
    if (status == STATUS_OK)
        status = engine_set_block_list(services_of(request)->engine, call->target.upload,
                                       list.names, list.count, error);
    return save_step_end(&step, status, error);
}

static enum status finish_put(struct request *request, struct error *error)
{
    const struct put *put = request->state;
    reply_with(request, HTTP_CREATED, NULL);
    switch (put->operation) {
    case PUT_BLOCK_FROM_URL:
        return copy_block(request, put->call, error);
    case PUT_BLOCK_LIST:
        return put_block_list(request, &put->call, error);
    case MARK_APPEND_BLOB:
        /* Azure's SDKs accept only its own status for each operation. */
        if (request_query(request, "comp"))
            reply_with(request, HTTP_OK, NULL);
        return engine_touch_upload(services_of(request)->engine, put->call.target.upload, error);
    default:
        return call_commit_block(request, error);
    }
}

static void close_download(void *download)
{
    download_close(download);
}

static enum status read_download(void *download, char *data, size_t *size, struct error *error)
{
    return download_send(download, data, size, error);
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
    reply_header(request, "x-ms-blob-type", "BlockBlob");
    enum status status = STATUS_OK;
    if (range.length > 0 && strcmp(request->method, "HEAD") != 0)
        status = download_select(download, range.offset, range.length, error);
    if (status == STATUS_OK)
        status = reply_with_stream(request, code, range.length, read_download, download, error);
    return status;
}

/* The value is a star or a list of tags, and ours is too long to be in one by chance. */
static bool names_payload(const struct request *request, const char *condition)
{
    return strcmp(condition, "*") == 0 || strstr(condition, request->parameter);
}

/* Azure's SDKs need an ETag, and send it back when they resume. A location's bytes never change, so
 * its id serves. Returns true if a condition on it has decided the reply. */
static bool answer_by_etag(struct request *request)
{
    char etag[HEX_TEXT_BYTES(sizeof(struct location_id)) + 2];
    text_format(etag, sizeof etag, "\"%s\"", request->parameter);
    reply_header(request, "ETag", etag);

    const char *wanted = request_header(request, "If-Match");
    const char *unwanted = request_header(request, "If-None-Match");
    if (wanted && !names_payload(request, wanted))
        refuse_in_azure_form(request, &(struct refusal){STATUS_CONFLICT, HTTP_PRECONDITION_FAILED,
                                                        "If-Match names another payload"});
    else if (unwanted && names_payload(request, unwanted))
        reply_with(request, HTTP_NOT_MODIFIED, NULL);
    else
        return false;
    return true;
}

/* The toolkit refuses a redirect from HTTPS to HTTP. */
static bool can_follow(const struct request *request, const char *url)
{
    struct buffer own = buffer_with_limit(SIZE_MAX);
    struct error ignored;
    if (is_from_forgejo(request))
        buffer_append_text(&own, forgejo_proxy(request));
    else if (request_base_url(request, &own, &ignored) != STATUS_OK)
        buffer_clear(&own);
    bool came_by_http = strncasecmp(buffer_text(&own), "http:", strlen("http:")) == 0;
    buffer_free(&own);
    return came_by_http || text_after(url, "https:");
}

/* Returns true if it has sent the client to the bucket. */
static bool answer_by_redirect(struct request *request, const struct download *download)
{
    if (strcmp(request->method, "GET") != 0)
        return false;
    char *url = download_direct_url(download, request_header(request, "User-Agent"));
    bool is_sent = url && can_follow(request, url);
    if (is_sent) {
        reply_header(request, "Location", url);
        reply_with(request, HTTP_FOUND, NULL);
    }
    free(url);
    return is_sent;
}

static enum status get_blob(struct request *request, struct error *error)
{
    struct download *download;
    enum status status = open_download(request, &download, error);
    if (status == STATUS_OK)
        status = blob_features_check(request, error);
    if (status != STATUS_OK || answer_by_etag(request))
        return status;
    int64_t size = download_size(download);

    const char *header = request_header(request, "x-ms-range");
    if (!header)
        header = request_header(request, "Range");
    if (!header && answer_by_redirect(request, download))
        return STATUS_OK;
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

/* The only download that Forgejo's proxy passes on. */
static const struct route proxied_routes[] = {
    {"GET", "/artifacts/*", "download", get_blob, NULL},
};

const struct route_table proxied_download_routes = {
    .prefix = "/_apis/artifactcache",
    .guard = identify,
    .refuse = refuse_in_azure_form,
    .routes = proxied_routes,
    .route_count = COUNT_OF(proxied_routes),
};
