/* A call that is accepted holds only sound text, and its key comes back unchanged in a reply. */
#include "api/actions/twirp_messages.h"
#include "api/json.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_call(const struct twirp_call *call)
{
    REQUIRE(call->size >= 0 && text_is_valid(bytes_of_text(call->version)));
    for (size_t index = 0; index < call->key_count; index++)
        REQUIRE(text_is_valid(bytes_of_text(call->keys[index])));

    struct buffer body = buffer_with_limit(SIZE_MAX / 2);
    twirp_encode(TWIRP_LOOKUP, TWIRP_JSON, &(struct twirp_answer){.text = call->keys[0]}, &body);
    json_t *reply;
    struct error error;
    REQUIRE(json_read_object(buffer_bytes(&body), &reply, &error) == STATUS_OK);
    REQUIRE(strcmp(json_string_value(json_object_get(reply, "matched_key")), call->keys[0]) == 0);
    json_decref(reply);
    buffer_free(&body);
}

static void decode(enum twirp_method method, enum twirp_encoding encoding, struct bytes body)
{
    struct arena arena = {0};
    struct twirp_call call;
    struct error error;
    if (twirp_decode(method, encoding, body, &arena, &call, &error) == STATUS_OK)
        check_call(&call);
    else
        REQUIRE(text_is_valid(bytes_of_text(error.message)));
    arena_clear(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes body = {data, size};
    decode(TWIRP_LOOKUP, TWIRP_JSON, body);
    decode(TWIRP_LOOKUP, TWIRP_PROTOBUF, body);
    decode(TWIRP_CREATE, TWIRP_PROTOBUF, body);
    decode(TWIRP_FINALIZE, TWIRP_PROTOBUF, body);
    return 0;
}
