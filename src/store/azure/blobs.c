/* Whole blobs. One is absent only if Azure says BlobNotFound, which vouches for the container. */
#include "store/azure/azure.h"

#include "base/text.h"
#include "store/azure/documents.h"

enum status azure_put(struct bucket *bucket, const char *name, struct bucket_source source,
                      struct error *error)
{
    struct call call = {
        .method = "PUT",
        .name = name,
        .right = "write",
        .headers = {{"content-type", "application/octet-stream"}, {"x-ms-blob-type", "BlockBlob"}},
        .source = &source};
    return wire_call(&azure_of(bucket)->wire, &call, NULL, error);
}

enum status azure_get(struct bucket *bucket, struct bucket_range range, struct bucket_sink sink,
                      struct error *error)
{
    struct call call = {.method = "GET", .right = "read"};
    return wire_download(&azure_of(bucket)->wire, call, range, sink, error);
}

enum status azure_stat(struct bucket *bucket, const char *name, int64_t timeout_ms, int64_t *size,
                       struct error *error)
{
    struct wire *wire = &azure_of(bucket)->wire;
    struct call call = {.method = "HEAD",
                        .name = name,
                        .right = "read",
                        .deadline_ms = monotonic_ms() + timeout_ms};
    struct answer answer;
    enum status status = wire_call(wire, &call, &answer, error);
    const char *length = http_reply_header(&answer.reply, "content-length");
    if (wire->type->found_nothing(&answer))
        status = fail(error, STATUS_ABSENT, "%s is not in the bucket", name);
    else if (status == STATUS_OK && !(length && parse_count(length, size)))
        status = fail(error, STATUS_UNAVAILABLE, "azblob: the reply gives no size for %s", name);
    http_reply_free(&answer.reply);
    return status;
}

enum status azure_list(struct bucket *bucket, const char *prefix, bucket_visitor *visit,
                       void *context, struct error *error)
{
    /* Azure's own clients differ on how an empty parameter is signed. */
    struct call call = {.method = "GET",
                        .right = "list",
                        .query = {{"restype", "container"},
                                  {"comp", "list"},
                                  {"prefix", *prefix ? prefix : NULL},
                                  {"maxresults", "1000"}}};
    return wire_list(&azure_of(bucket)->wire, call, "marker", azure_read_blobs, visit, context,
                     error);
}

enum status azure_remove(struct bucket *bucket, const char *const *names, size_t count,
                         struct error *error)
{
    return wire_remove_each(&azure_of(bucket)->wire, "delete", names, count, NULL, error);
}
