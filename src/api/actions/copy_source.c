#include "api/actions/copy_source.h"

#include "api/routes.h"
#include "auth/signed_url.h"
#include "base/text.h"
#include "engine/download.h"
#include "http/range.h"

#include <inttypes.h>

enum {
    PIECE_BYTES = 256 * KIB
};

/* The host is not compared: the server has many names, and the signature proves more. */
bool copy_source_parse(char *url, struct copy_source *source)
{
    const char *path = strsep(&url, "?");
    if (!strstr(path, "/blobs/download/"))
        return false;

    *source = (struct copy_source){.location = strrchr(path, '/') + 1};
    while (url) {
        char *value = strsep(&url, "&");
        const char *name = strsep(&value, "=");
        if (strcmp(name, "expires") == 0)
            source->expires = value;
        else if (strcmp(name, "sig") == 0)
            source->signature = value;
    }
    return true;
}

static enum status open_source(struct request *request, struct download **download,
                               struct error *error)
{
    const struct services *services = services_of(request);
    const char *url = request_header(request, COPY_SOURCE_HEADER);
    struct copy_source source;
    if (!copy_source_parse(text_trim(arena_text(&request->arena, bytes_of_text(url))), &source))
        return fail(error, STATUS_INVALID, "it must be a download URL of this server");

    struct location_id location;
    enum status status = signed_url_verify(services->auth, DIRECTION_DOWNLOAD, source.location,
                                           source.expires, source.signature, &location, error);
    if (status != STATUS_OK)
        return status;
    return engine_open_download(services->engine, location, download, error);
}

static enum status select_range(const struct request *request, struct download *download,
                                int64_t *length, struct error *error)
{
    const char *header = request_header(request, "x-ms-source-range");
    int64_t size = download_size(download);
    struct range range = {0, size};
    if (header && range_parse(header, size, &range, error) != STATUS_OK)
        return fail(error, STATUS_INVALID, "x-ms-source-range: %s", error->message);
    if (header && range.length == 0)
        return fail(error, STATUS_INVALID,
                    "x-ms-source-range lies outside the source, which has %" PRId64 " bytes", size);

    *length = range.length;
    return range.length > 0 ? download_select(download, range.offset, range.length, error)
                            : STATUS_OK;
}

static enum status copy_range(struct request *request, struct download *download,
                              struct block_call call, struct error *error)
{
    enum status status = select_range(request, download, &call.target.size, error);
    if (status == STATUS_OK)
        status = call_begin_block(request, call, error);

    char *piece = arena_allocate(&request->arena, PIECE_BYTES);
    for (int64_t left = call.target.size; status == STATUS_OK && left > 0;) {
        size_t size = PIECE_BYTES;
        status = download_read(download, piece, &size, error);
        if (status == STATUS_OK)
            status = call_write_block(request, (struct bytes){piece, size}, error);
        left -= (int64_t)size;
    }
    return status == STATUS_OK ? call_commit_block(request, error) : status;
}

enum status copy_block(struct request *request, struct block_call call, struct error *error)
{
    struct download *download;
    enum status status = open_source(request, &download, error);
    if (status != STATUS_OK)
        return fail(error, status, COPY_SOURCE_HEADER ": %s", error->message);

    call.target.is_copy = true;
    call.checksums =
        (struct checksum_headers){"x-ms-source-content-md5", "x-ms-source-content-crc64"};
    status = copy_range(request, download, call, error);
    download_close(download);
    return status;
}
