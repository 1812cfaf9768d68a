/* Whole objects. One is absent only if S3 says NoSuchKey, which vouches for the bucket too. */
#include "store/s3/s3.h"

#include "base/text.h"
#include "store/s3/listings.h"

#include <sys/param.h>

enum {
    /* S3 takes 1000, but R2 has been seen to fail above 700. */
    DELETE_BATCH_NAMES = 500
};

enum status s3_put(struct bucket *bucket, const char *name, struct bucket_source source,
                   struct error *error)
{
    struct call call = {.method = "PUT",
                        .name = name,
                        .right = "s3:PutObject",
                        .headers = {{"content-type", "application/octet-stream"}},
                        .source = &source};
    return wire_call(&s3_of(bucket)->wire, &call, NULL, error);
}

enum status s3_get(struct bucket *bucket, struct bucket_range range, struct bucket_sink sink,
                   struct error *error)
{
    struct call call = {.method = "GET", .right = "s3:GetObject"};
    return wire_download(&s3_of(bucket)->wire, call, range, sink, error);
}

/* The ETag tells an object from a proxy's own page. */
static bool read_size(const struct http_reply *reply, int64_t *size)
{
    struct served_range range;
    if (served_range_parse(http_reply_header(reply, "content-range"), &range)) {
        *size = range.size;
        return true;
    }
    const char *length = http_reply_header(reply, "content-length");
    return reply->status == 200 && http_reply_header(reply, "etag") && length &&
           parse_count(length, size);
}

/* A refused HEAD has no body, so it cannot tell a missing object from a missing bucket, nor an
 * expired token from a missing right. A GET of one byte can. */
static enum status stat_by_reading(struct wire *wire, struct call call, int64_t *size,
                                   struct error *error)
{
    struct answer answer;
    call.method = "GET";
    pairs_add(call.headers, "range", "bytes=0-0");
    enum status status = wire_call(wire, &call, &answer, error);
    if (answer.reply.status == 404 && answer_has_code(&answer, "NoSuchKey")) {
        status = fail(error, STATUS_ABSENT, "%s is not in the bucket", call.name);
    } else if (answer.reply.status == 416 && answer_has_code(&answer, "InvalidRange")) {
        *size = 0;
        status = STATUS_OK;
    } else if (status == STATUS_OK && !read_size(&answer.reply, size)) {
        status =
            fail(error, STATUS_UNAVAILABLE,
                 "s3: the reply about %s is not from an S3 service: check the endpoint", call.name);
    }
    http_reply_free(&answer.reply);
    return status;
}

enum status s3_stat(struct bucket *bucket, const char *name, int64_t timeout_ms, int64_t *size,
                    struct error *error)
{
    struct wire *wire = &s3_of(bucket)->wire;
    struct call call = {.method = "HEAD",
                        .name = name,
                        .right = "s3:GetObject, and s3:ListBucket to see that an object is missing",
                        .deadline_ms = monotonic_ms() + timeout_ms};
    struct answer answer;
    enum status status = wire_call(wire, &call, &answer, error);
    bool is_unclear = status == STATUS_OK ? !read_size(&answer.reply, size)
                                          : answer.reply.status >= 300 && answer.reply.status < 429;
    http_reply_free(&answer.reply);
    return is_unclear ? stat_by_reading(wire, call, size, error) : status;
}

enum status s3_list(struct bucket *bucket, const char *prefix, bucket_visitor *visit, void *context,
                    struct error *error)
{
    struct call call = {.method = "GET",
                        .right = "s3:ListBucket",
                        .query = {{"list-type", "2"}, {"prefix", prefix}}};
    return wire_list(&s3_of(bucket)->wire, call, "continuation-token", s3_read_objects, visit,
                     context, error);
}

static enum status remove_singly(struct s3 *s3, const char *const *names, size_t count,
                                 struct error *error)
{
    return wire_remove_each(&s3->wire, "s3:DeleteObject", names, count, NULL, error);
}

static enum status remove_batch(struct s3 *s3, const char *const *names, size_t count,
                                struct error *error)
{
    struct buffer body = buffer_with_limit(SIZE_MAX);
    buffer_append_text(&body, "<Delete><Quiet>true</Quiet>");
    for (size_t index = 0; index < count; index++) {
        buffer_append_text(&body, "<Object><Key>");
        buffer_append_xml_escaped(&body, names[index]);
        buffer_append_text(&body, "</Key></Object>");
    }
    buffer_append_text(&body, "</Delete>");

    /* As a source it gets a Content-MD5, which this call requires. */
    struct bytes contents = buffer_bytes(&body);
    struct bucket_source source = bucket_source_of(&contents);
    struct call call = {.method = "POST",
                        .right = "s3:DeleteObject",
                        .query = {{"delete", ""}},
                        .headers = {{"content-type", "application/xml"}},
                        .source = &source,
                        .result = "DeleteResult"};
    struct answer answer;
    enum status status = wire_call(&s3->wire, &call, &answer, error);
    long code = answer.reply.status;
    http_reply_free(&answer.reply);
    buffer_free(&body);
    if (code != 400 && code != 405 && code != 501)
        return status;

    status = remove_singly(s3, names, count, error);
    if (status == STATUS_OK)
        s3->lacks_batch_delete = true;
    return status;
}

enum status s3_remove(struct bucket *bucket, const char *const *names, size_t count,
                      struct error *error)
{
    struct s3 *s3 = s3_of(bucket);
    if (count == 1 || s3->lacks_batch_delete)
        return remove_singly(s3, names, count, error);
    enum status status = STATUS_OK;
    for (size_t done = 0; done < count && status == STATUS_OK; done += DELETE_BATCH_NAMES)
        status = remove_batch(s3, names + done, MIN(count - done, DELETE_BATCH_NAMES), error);
    return status;
}
