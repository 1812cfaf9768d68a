/* Multipart uploads. We keep to the strictest service's rules everywhere: all pieces but the last
 * have one size, of 5 MiB or more. S3 checks that only when it is too late, at completion. */
#include "store/s3/s3.h"

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/s3/listings.h"

#include <inttypes.h>
#include <stdlib.h>

#define PIECE_MIN_BYTES (5 * MIB)
#define PIECE_MAX_BYTES (5 * GIB)

struct piece {
    char tag[128];
};

struct bucket_upload {
    struct s3 *s3;
    char name[BUCKET_NAME_BYTES];
    int64_t size;
    char id[UPLOAD_ID_BYTES];
    size_t piece_count;
    struct piece pieces[];
};

/* Makes the call, and keeps one field of its result. */
static enum status call_for_field(struct wire *wire, const struct call *call,
                                  struct xml_field field, long *code, struct error *error)
{
    struct answer answer;
    enum status status = wire_call(wire, call, &answer, error);
    if (status == STATUS_OK)
        status = xml_read_fields(buffer_bytes(&answer.reply.body), call->result, &field, 1, error);
    if (code)
        *code = answer.reply.status;
    http_reply_free(&answer.reply);
    return status;
}

enum status s3_begin_upload(struct bucket *bucket, const char *name, int64_t size,
                            size_t piece_count, struct bucket_upload **upload, struct error *error)
{
    struct bucket_upload *begun = allocate(sizeof *begun + piece_count * sizeof(struct piece));
    begun->s3 = s3_of(bucket);
    text_copy(begun->name, sizeof begun->name, name);
    begun->size = size;
    begun->piece_count = piece_count;
    struct call call = {.method = "POST",
                        .name = name,
                        .right = "s3:PutObject",
                        .query = {{"uploads", ""}},
                        .headers = {{"content-type", "application/octet-stream"}},
                        .result = "InitiateMultipartUploadResult"};
    struct xml_field id = XML_FIELD("UploadId", begun->id);
    enum status status = call_for_field(&begun->s3->wire, &call, id, NULL, error);
    if (status == STATUS_OK)
        *upload = begun;
    else
        free(begun);
    return status;
}

struct piece_number {
    char text[24];
};

/* The call borrows `number`. */
static struct call piece_call(const struct bucket_upload *upload, size_t index,
                              struct piece_number *number)
{
    REQUIRE(index < upload->piece_count);
    text_format(number->text, sizeof number->text, "%zu", index + 1);
    return (struct call){.method = "PUT",
                         .name = upload->name,
                         .right = "s3:PutObject",
                         .query = {{"partNumber", number->text}, {"uploadId", upload->id}}};
}

enum status s3_put_piece(struct bucket_upload *upload, size_t index, struct bucket_source source,
                         struct error *error)
{
    struct piece_number number;
    struct call call = piece_call(upload, index, &number);
    struct piece *piece = &upload->pieces[index];
    struct answer answer;
    call.source = &source;
    enum status status = wire_call(&upload->s3->wire, &call, &answer, error);
    const char *tag = http_reply_header(&answer.reply, "etag");
    if (status == STATUS_OK && !(tag && text_copy(piece->tag, sizeof piece->tag, tag)))
        status = fail(error, STATUS_UNAVAILABLE, "s3: a piece of %s got no ETag", upload->name);
    http_reply_free(&answer.reply);
    return status;
}

bool s3_can_copy(struct bucket *bucket, const struct extent *extents, size_t count)
{
    if (s3_of(bucket)->wire.lacks_copy)
        return false;
    int64_t length = extents[0].length;
    if (length > PIECE_MAX_BYTES || (count > 1 && length < PIECE_MIN_BYTES))
        return false;
    for (size_t index = 0; index < count; index++) {
        const struct extent *extent = &extents[index];
        bool fits = index + 1 < count ? extent->length == length : extent->length <= length;
        /* Amazon copies a range only out of an object that is larger than the smallest piece. */
        bool is_whole = extent->length == extent->object.size;
        if (!fits || (!is_whole && extent->object.size <= PIECE_MIN_BYTES))
            return false;
    }
    return true;
}

enum status s3_copy_piece(struct bucket_upload *upload, size_t index, struct bucket_range range,
                          struct error *error)
{
    struct s3 *s3 = upload->s3;
    enum status status = wire_check(&s3->wire, range.name, range.object_size, error);
    if (status != STATUS_OK)
        return status;

    struct buffer source = buffer_with_limit(SIZE_MAX);
    char bytes[64];
    buffer_format(&source, "/%s/", s3->wire.bucket_name);
    buffer_append_url_escaped(&source, range.name, "/");
    text_format(bytes, sizeof bytes, "bytes=%" PRId64 "-%" PRId64, range.offset,
                range.offset + range.length - 1);

    struct piece_number number;
    struct call call = piece_call(upload, index, &number);
    call.result = "CopyPartResult";
    call.is_slow = true;
    pairs_add(call.headers, "x-amz-copy-source", source.data);
    if (range.length < range.object_size)
        pairs_add(call.headers, "x-amz-copy-source-range", bytes);
    long code;
    struct xml_field tag = XML_FIELD("ETag", upload->pieces[index].tag);
    status = call_for_field(&s3->wire, &call, tag, &code, error);
    if (status != STATUS_OK)
        wire_note_failed_copy(&s3->wire, code);
    buffer_free(&source);
    return status;
}

static enum status complete(struct bucket_upload *upload, struct error *error)
{
    struct wire *wire = &upload->s3->wire;
    struct buffer body = buffer_with_limit(SIZE_MAX);
    buffer_append_text(&body, "<CompleteMultipartUpload>");
    for (size_t index = 0; index < upload->piece_count; index++) {
        buffer_format(&body, "<Part><PartNumber>%zu</PartNumber><ETag>", index + 1);
        buffer_append_xml_escaped(&body, upload->pieces[index].tag);
        buffer_append_text(&body, "</ETag></Part>");
    }
    buffer_append_text(&body, "</CompleteMultipartUpload>");

    struct call call = {.method = "POST",
                        .name = upload->name,
                        .right = "s3:PutObject",
                        .query = {{"uploadId", upload->id}},
                        .headers = {{"content-type", "application/xml"}},
                        .body = buffer_bytes(&body),
                        .result = "CompleteMultipartUploadResult",
                        .is_slow = true};
    struct answer answer;
    struct error ignored;
    enum status status = wire_call(wire, &call, &answer, error);
    /* An attempt whose reply was lost may have been the one that ended the upload. */
    if (answer.was_repeated && answer_has_code(&answer, "NoSuchUpload") &&
        wire_check(wire, upload->name, upload->size, &ignored) == STATUS_OK)
        status = STATUS_OK;
    http_reply_free(&answer.reply);
    buffer_free(&body);
    return status;
}

enum status s3_finish_upload(struct bucket_upload *upload, struct cancellation cancellation,
                             struct error *error)
{
    enum status status = cancellation_check(cancellation, error);
    if (status == STATUS_OK)
        status = complete(upload, error);
    if (status == STATUS_OK)
        free(upload);
    else
        s3_abort_upload(upload);
    return status;
}

static enum status abort_by_id(struct wire *wire, const char *name, const char *id,
                               struct error *error)
{
    struct call call = {.method = "DELETE",
                        .name = name,
                        .right = "s3:AbortMultipartUpload",
                        .query = {{"uploadId", id}}};
    struct answer answer;
    enum status status = wire_call(wire, &call, &answer, error);
    http_reply_free(&answer.reply);
    return answer_has_code(&answer, "NoSuchUpload") ? STATUS_OK : status;
}

void s3_abort_upload(struct bucket_upload *upload)
{
    struct wire *wire = &upload->s3->wire;
    struct error error;
    if (abort_by_id(wire, upload->name, upload->id, &error) != STATUS_OK)
        log_event(wire->log, LOG_WARNING, "an unfinished upload is left for the next sweep",
                  LOG_TEXT("error", error.message));
    free(upload);
}

struct sweep {
    struct wire *wire;
    const char *prefix;
    int64_t before_ms;
    bucket_name_filter *is_ours;
    void *context;
    bool saw_any;
};

static enum status abort_if_abandoned(void *context, const struct unfinished_upload *upload,
                                      struct error *error)
{
    struct sweep *sweep = context;
    sweep->saw_any = true;
    if (upload->began_ms >= sweep->before_ms || !text_after(upload->name, sweep->prefix) ||
        !sweep->is_ours(sweep->context, upload->name))
        return STATUS_OK;
    return abort_by_id(sweep->wire, upload->name, upload->id, error);
}

static enum status sweep_listing(struct sweep *sweep, const char *listed_prefix,
                                 struct error *error)
{
    struct page page = {0};
    enum status status = STATUS_OK;
    while (status == STATUS_OK && !page.is_last) {
        struct call call = {
            .method = "GET",
            .right = "s3:ListBucketMultipartUploads",
            .query = {{"uploads", ""},
                      {"prefix", listed_prefix},
                      {"key-marker", *page.token ? page.token : NULL},
                      {"upload-id-marker", *page.upload_id ? page.upload_id : NULL}}};
        struct answer answer;
        status = wire_call(sweep->wire, &call, &answer, error);
        if (status == STATUS_OK)
            status = s3_read_uploads(buffer_bytes(&answer.reply.body), abort_if_abandoned, sweep,
                                     &page, error);
        http_reply_free(&answer.reply);
    }
    return status;
}

enum status s3_abort_abandoned(struct bucket *bucket, const char *prefix, int64_t before_ms,
                               bucket_name_filter *is_ours, void *context, struct error *error)
{
    struct sweep sweep = {&s3_of(bucket)->wire, prefix, before_ms, is_ours, context, false};
    enum status status = sweep_listing(&sweep, prefix, error);
    /* MinIO takes the prefix for a whole name, and so finds nothing under a folder. Elsewhere a
     * policy may forbid the wider listing, and then there was nothing to find. */
    if (status == STATUS_OK && !sweep.saw_any) {
        status = sweep_listing(&sweep, NULL, error);
        return sweep.saw_any ? status : STATUS_OK;
    }
    return status;
}
