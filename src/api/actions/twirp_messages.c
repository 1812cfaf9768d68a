#include "api/actions/twirp_messages.h"

#include "api/json.h"
#include "base/text.h"
#include "cache_service.pb-c.h"

#include <inttypes.h>

/* A protobuf request of any method. */
struct fields {
    ProtobufCBinaryData key;
    ProtobufCBinaryData version;
    const ProtobufCBinaryData *restore_keys;
    size_t restore_key_count;
    int64_t size;
};

struct encoder {
    ProtobufCBuffer sink; /* first, so that it leads to the encoder */
    struct buffer *body;
};

static void make_room_for_keys(struct twirp_call *call, size_t restore_key_count,
                               struct arena *arena)
{
    call->key_count = 1 + restore_key_count;
    call->keys = arena_allocate(arena, call->key_count * sizeof *call->keys);
}

/* Protobuf's JSON form allows both spellings. */
static const json_t *either_member(const json_t *object, const char *name, const char *camel_name)
{
    const json_t *value = json_object_get(object, name);
    return value ? value : json_object_get(object, camel_name);
}

static enum status read_members(const json_t *object, struct arena *arena, struct twirp_call *call,
                                struct error *error)
{
    const json_t *restore_keys = either_member(object, "restore_keys", "restoreKeys");
    if (restore_keys && !json_is_array(restore_keys) && !json_is_null(restore_keys))
        return fail(error, STATUS_INVALID, "restore_keys must be an array of strings");
    make_room_for_keys(call, json_array_size(restore_keys), arena);

    enum status status =
        json_read_text(json_object_get(object, "key"), "key", arena, &call->keys[0], error);
    for (size_t index = 1; status == STATUS_OK && index < call->key_count; index++)
        status = json_read_text(json_array_get(restore_keys, index - 1), "each of restore_keys",
                                arena, &call->keys[index], error);
    if (status == STATUS_OK)
        status = json_read_text(json_object_get(object, "version"), "version", arena,
                                &call->version, error);
    if (status == STATUS_OK)
        status = json_read_count(either_member(object, "size_bytes", "sizeBytes"), "size_bytes",
                                 &call->size, error);
    return status;
}

static enum status decode_json(struct bytes body, struct arena *arena, struct twirp_call *call,
                               struct error *error)
{
    json_t *object;
    enum status status = json_read_object(body, &object, error);
    if (status != STATUS_OK)
        return status;
    status = read_members(object, arena, call, error);
    json_decref(object);
    return status;
}

static void *allocate_in_arena(void *arena, size_t size)
{
    return arena_allocate(arena, size);
}

static void leave_in_arena(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

static bool unpack(enum twirp_method method, struct bytes body, struct arena *arena,
                   struct fields *fields)
{
    ProtobufCAllocator allocator = {allocate_in_arena, leave_in_arena, arena};
    if (method == TWIRP_CREATE) {
        Wire__CreateRequest *create =
            wire__create_request__unpack(&allocator, body.size, body.data);
        if (create)
            *fields = (struct fields){.key = create->key, .version = create->version};
        return create != NULL;
    }
    if (method == TWIRP_FINALIZE) {
        Wire__FinalizeRequest *finalize =
            wire__finalize_request__unpack(&allocator, body.size, body.data);
        if (finalize)
            *fields = (struct fields){
                .key = finalize->key, .version = finalize->version, .size = finalize->size_bytes};
        return finalize != NULL;
    }
    Wire__LookupRequest *lookup = wire__lookup_request__unpack(&allocator, body.size, body.data);
    if (lookup)
        *fields = (struct fields){.key = lookup->key,
                                  .version = lookup->version,
                                  .restore_keys = lookup->restore_keys,
                                  .restore_key_count = lookup->n_restore_keys};
    return lookup != NULL;
}

static enum status read_field(ProtobufCBinaryData field, const char *name, struct arena *arena,
                              const char **text, struct error *error)
{
    *text = arena_text(arena, (struct bytes){field.data, field.len});
    if (!text_is_valid((struct bytes){*text, field.len}))
        return fail(error, STATUS_INVALID, "%s must be UTF-8 text with no NUL character", name);
    return STATUS_OK;
}

static enum status decode_protobuf(enum twirp_method method, struct bytes body, struct arena *arena,
                                   struct twirp_call *call, struct error *error)
{
    struct fields fields = {0};
    if (!unpack(method, body, arena, &fields))
        return fail(error, STATUS_INVALID, "the body is not a valid protobuf message");
    if (fields.size < 0)
        return fail(error, STATUS_INVALID, "size_bytes must be 0 or more");
    call->size = fields.size;
    make_room_for_keys(call, fields.restore_key_count, arena);

    enum status status = read_field(fields.key, "key", arena, &call->keys[0], error);
    for (size_t index = 0; status == STATUS_OK && index < fields.restore_key_count; index++)
        status = read_field(fields.restore_keys[index], "each of restore_keys", arena,
                            &call->keys[1 + index], error);
    if (status == STATUS_OK)
        status = read_field(fields.version, "version", arena, &call->version, error);
    return status;
}

enum status twirp_decode(enum twirp_method method, enum twirp_encoding encoding, struct bytes body,
                         struct arena *arena, struct twirp_call *call, struct error *error)
{
    *call = (struct twirp_call){0};
    return encoding == TWIRP_JSON ? decode_json(body, arena, call, error)
                                  : decode_protobuf(method, body, arena, call, error);
}

static void append_member(struct buffer *body, const char *opening, const char *text)
{
    if (!text)
        return;
    buffer_append_text(body, opening);
    buffer_append_json_string(body, text);
}

/* BuildKit needs snake case, and the entry's id as a string. */
static void encode_json(enum twirp_method method, const struct twirp_answer *answer,
                        struct buffer *body)
{
    buffer_append_text(body, answer->ok ? "{\"ok\":true" : "{\"ok\":false");
    if (method == TWIRP_LOOKUP) {
        append_member(body, ",\"signed_download_url\":", answer->url);
        append_member(body, ",\"matched_key\":", answer->text);
    } else if (method == TWIRP_CREATE) {
        append_member(body, ",\"signed_upload_url\":", answer->url);
        append_member(body, ",\"message\":", answer->text);
    } else {
        buffer_format(body, ",\"entry_id\":\"%" PRId64 "\"", answer->entry);
    }
    buffer_append_text(body, "}");
}

static void append_encoded(ProtobufCBuffer *sink, size_t size, const uint8_t *data)
{
    buffer_append(((struct encoder *)sink)->body, data, size);
}

static void encode_protobuf(enum twirp_method method, const struct twirp_answer *answer,
                            struct buffer *body)
{
    struct encoder encoder = {{append_encoded}, body};
    if (method == TWIRP_FINALIZE) {
        Wire__FinalizeReply reply = WIRE__FINALIZE_REPLY__INIT;
        reply.ok = answer->ok;
        reply.entry_id = answer->entry;
        wire__finalize_reply__pack_to_buffer(&reply, &encoder.sink);
    } else {
        Wire__UrlReply reply = WIRE__URL_REPLY__INIT;
        reply.ok = answer->ok;
        reply.url = (char *)(answer->url ? answer->url : "");
        reply.text = (char *)(answer->text ? answer->text : "");
        wire__url_reply__pack_to_buffer(&reply, &encoder.sink);
    }
}

void twirp_encode(enum twirp_method method, enum twirp_encoding encoding,
                  const struct twirp_answer *answer, struct buffer *body)
{
    if (encoding == TWIRP_JSON)
        encode_json(method, answer, body);
    else
        encode_protobuf(method, answer, body);
}
