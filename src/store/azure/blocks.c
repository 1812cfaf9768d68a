/* An upload in pieces, as blocks that one last call commits. Azure keeps uncommitted blocks by the
 * blob's name, where two writers would meet, so each upload's ids start with a tag of its own. They
 * cannot be deleted, and Azure drops them after a week. */
#include "store/azure/azure.h"

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

#define BLOCK_MAX_BYTES (4000 * MIB)

struct bucket_upload {
    struct azure *azure;
    char name[BUCKET_NAME_BYTES];
    int64_t size;
    uint64_t tag;
    size_t piece_count;
};

/* Every id has 24 hexadecimal digits, and so is base64 too. */
struct block_id {
    char text[24 + 1];
};

static struct block_id block_id(const struct bucket_upload *upload, size_t index)
{
    REQUIRE(index < upload->piece_count);
    struct block_id id;
    text_format(id.text, sizeof id.text, "%016" PRIx64 "%08zx", upload->tag, index);
    return id;
}

/* The call borrows `id`. */
static struct call block_call(const struct bucket_upload *upload, const struct block_id *id)
{
    return (struct call){.method = "PUT",
                         .name = upload->name,
                         .right = "write",
                         .query = {{"comp", "block"}, {"blockid", id->text}}};
}

enum status azure_begin_upload(struct bucket *bucket, const char *name, int64_t size,
                               size_t piece_count, struct bucket_upload **upload,
                               struct error *error)
{
    (void)error;
    struct bucket_upload *begun = allocate(sizeof *begun);
    begun->azure = azure_of(bucket);
    text_copy(begun->name, sizeof begun->name, name);
    begun->size = size;
    begun->tag = random_below(UINT64_MAX);
    begun->piece_count = piece_count;
    *upload = begun;
    return STATUS_OK;
}

enum status azure_put_piece(struct bucket_upload *upload, size_t index, struct bucket_source source,
                            struct error *error)
{
    struct block_id id = block_id(upload, index);
    struct call call = block_call(upload, &id);
    call.source = &source;
    return wire_call(&upload->azure->wire, &call, NULL, error);
}

bool azure_can_copy(struct bucket *bucket, const struct extent *extents, size_t count)
{
    for (size_t index = 0; index < count; index++)
        if (extents[index].length > BLOCK_MAX_BYTES)
            return false;
    return !azure_of(bucket)->wire.lacks_copy;
}

enum status azure_copy_piece(struct bucket_upload *upload, size_t index, struct bucket_range range,
                             struct error *error)
{
    struct wire *wire = &upload->azure->wire;
    enum status status = wire_check(wire, range.name, range.object_size, error);
    if (status != STATUS_OK)
        return status;

    struct buffer source = buffer_with_limit(SIZE_MAX);
    char bytes[64];
    azure_append_source_url(upload->azure, range.name, &source);
    text_format(bytes, sizeof bytes, "bytes=%" PRId64 "-%" PRId64, range.offset,
                range.offset + range.length - 1);

    struct block_id id = block_id(upload, index);
    struct call call = block_call(upload, &id);
    call.route = AZURE_COPY;
    call.is_slow = true;
    pairs_add(call.headers, "x-ms-copy-source", source.data);
    pairs_add(call.headers, "x-ms-source-range", bytes);
    struct answer answer;
    status = wire_call(wire, &call, &answer, error);
    if (status != STATUS_OK)
        wire_note_failed_copy(wire, answer.reply.status);
    http_reply_free(&answer.reply);
    buffer_free(&source);
    return status;
}

/* "Latest" also finds a block that is committed, so the call may be repeated. */
static enum status commit(const struct bucket_upload *upload, struct error *error)
{
    struct wire *wire = &upload->azure->wire;
    struct buffer body = buffer_with_limit(SIZE_MAX);
    buffer_append_text(&body, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>");
    for (size_t index = 0; index < upload->piece_count; index++)
        buffer_format(&body, "<Latest>%s</Latest>", block_id(upload, index).text);
    buffer_append_text(&body, "</BlockList>");

    /* As a source it gets a Content-MD5. */
    struct bytes contents = buffer_bytes(&body);
    struct bucket_source source = bucket_source_of(&contents);
    struct call call = {.method = "PUT",
                        .name = upload->name,
                        .right = "write",
                        .query = {{"comp", "blocklist"}},
                        .headers = {{"content-type", "application/xml"}},
                        .source = &source,
                        .is_slow = true};
    struct answer answer;
    struct error ignored;
    enum status status = wire_call(wire, &call, &answer, error);
    /* Another writer of the same bytes may have committed first, which drops our blocks. */
    if (answer_has_code(&answer, "InvalidBlockList") &&
        wire_check(wire, upload->name, upload->size, &ignored) == STATUS_OK)
        status = STATUS_OK;
    http_reply_free(&answer.reply);
    buffer_free(&body);
    return status;
}

enum status azure_finish_upload(struct bucket_upload *upload, struct cancellation cancellation,
                                struct error *error)
{
    enum status status = cancellation_check(cancellation, error);
    if (status == STATUS_OK)
        status = commit(upload, error);
    free(upload);
    return status;
}

void azure_abort_upload(struct bucket_upload *upload)
{
    free(upload);
}
