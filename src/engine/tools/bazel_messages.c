/* Reads protobuf's wire format as a stream, and follows only the fields that lead to a Digest.
 * Unpacking a message with protobuf-c would take memory many times its size, and a Tree can be of
 * tens of megabytes. No message here contains its own type, so the recursion is shallow. */
#include "engine/tools/bazel_messages.h"

#include "base/limits.h"

#include <sys/param.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_DELIMITED = 2,
    WIRE_32_BITS = 5,
};

enum content {
    IGNORED,
    ACTION_RESULT,
    OUTPUT_FILE,
    OUTPUT_DIRECTORY,
    TREE,
    DIRECTORY,
    FILE_NODE,
    DIGEST,
    TREE_DIGEST,
    HASH,
    CONTENT_COUNT,
};

enum {
    FIELD_COUNT = 9,
    DIGEST_SIZE_FIELD = 2,
};

/* What each message's fields hold, by their numbers in remote_execution.proto. */
static const enum content fields[CONTENT_COUNT][FIELD_COUNT] = {
    [ACTION_RESULT] = {[2] = OUTPUT_FILE, [3] = OUTPUT_DIRECTORY, [6] = DIGEST, [8] = DIGEST},
    [OUTPUT_FILE] = {[2] = DIGEST},
    [OUTPUT_DIRECTORY] = {[3] = TREE_DIGEST},
    [TREE] = {[1] = DIRECTORY, [2] = DIRECTORY},
    [DIRECTORY] = {[1] = FILE_NODE},
    [FILE_NODE] = {[2] = DIGEST},
    [DIGEST] = {[1] = HASH},
    [TREE_DIGEST] = {[1] = HASH},
};

/* The first failure sticks, and every read after it gives zeros. */
struct parser {
    const struct message_source *source;
    blob_visitor *visit;
    void *context;
    enum status status;
    struct error *error;

    int64_t position;
    size_t next;
    size_t filled;
    char window[4 * KIB];
};

static void reject(struct parser *parser)
{
    if (parser->status == STATUS_OK)
        parser->status = fail(parser->error, STATUS_INVALID, "it is not a valid %s message",
                              parser->source->is_tree ? "Tree" : "ActionResult");
}

static uint8_t read_byte(struct parser *parser, int64_t end)
{
    const struct message_source *source = parser->source;
    if (parser->position >= end)
        reject(parser);
    if (parser->status == STATUS_OK && parser->next == parser->filled) {
        parser->next = 0;
        parser->filled = MIN(sizeof parser->window, (size_t)(source->size - parser->position));
        parser->status =
            source->read(source->stream, parser->window, &parser->filled, parser->error);
    }
    if (parser->status != STATUS_OK)
        return 0;
    parser->position++;
    return (uint8_t)parser->window[parser->next++];
}

static uint64_t read_varint(struct parser *parser, int64_t end)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read_byte(parser, end);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reject(parser);
    return 0;
}

/* Where the bytes of a field that is not a varint end. */
static int64_t read_field_end(struct parser *parser, uint64_t wire_type, int64_t end)
{
    uint64_t size = UINT64_MAX;
    if (wire_type == WIRE_DELIMITED)
        size = read_varint(parser, end);
    else if (wire_type == WIRE_64_BITS || wire_type == WIRE_32_BITS)
        size = wire_type == WIRE_64_BITS ? sizeof(uint64_t) : sizeof(uint32_t);
    if (size <= (uint64_t)(end - parser->position))
        return parser->position + (int64_t)size;
    reject(parser);
    return end;
}

static bool has_more(const struct parser *parser, int64_t end)
{
    return parser->status == STATUS_OK && parser->position < end;
}

static void read_hash(struct parser *parser, int64_t end, struct blob_name *blob)
{
    for (size_t index = 0; index < sizeof blob->hash - 1; index++)
        blob->hash[index] = (char)read_byte(parser, end);
    if (parser->position < end)
        reject(parser);
}

static void visit_digest(struct parser *parser, const struct blob_name *blob)
{
    if (blob->size == 0)
        return;
    if (blob->size < 0 || !hex_decode(blob->hash, &(struct digest){0}, sizeof(struct digest)))
        reject(parser);
    if (parser->status == STATUS_OK)
        parser->status = parser->visit(parser->context, blob, parser->error);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void read_message(struct parser *parser, enum content type, int64_t end)
{
    struct blob_name blob = {.is_tree = type == TREE_DIGEST};
    while (has_more(parser, end)) {
        const uint64_t tag = read_varint(parser, end);
        const uint64_t number = tag >> 3;
        const uint64_t wire_type = tag & 7;
        if (wire_type == WIRE_VARINT) {
            uint64_t value = read_varint(parser, end);
            if (number == DIGEST_SIZE_FIELD)
                blob.size = (int64_t)value;
            continue;
        }
        const int64_t field_end = read_field_end(parser, wire_type, end);
        enum content content = number < FIELD_COUNT ? fields[type][number] : IGNORED;
        if (content == HASH)
            read_hash(parser, field_end, &blob);
        else if (content != IGNORED)
            read_message(parser, content, field_end);
        while (has_more(parser, field_end))
            read_byte(parser, field_end);
    }
    if (type == DIGEST || type == TREE_DIGEST)
        visit_digest(parser, &blob);
}

enum status message_visit_blobs(const struct message_source *source, blob_visitor *visit,
                                void *context, struct error *error)
{
    struct parser parser = {.source = source, .visit = visit, .context = context, .error = error};
    read_message(&parser, source->is_tree ? TREE : ACTION_RESULT, source->size);
    return parser.status;
}
