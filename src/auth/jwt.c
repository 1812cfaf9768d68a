#include "auth/jwt.h"

#include "base/limits.h"
#include "base/text.h"

static json_t *decode_object(const char *start, const char *end)
{
    struct buffer text = buffer_with_limit(HEADERS_MAX_BYTES);
    json_t *object = NULL;
    if (base64_decode((struct bytes){start, (size_t)(end - start)}, BASE64_URL, &text))
        object = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    buffer_free(&text);
    return object;
}

enum status jwt_parse(const char *token, struct jwt *jwt, struct error *error)
{
    *jwt = (struct jwt){.signature = buffer_with_limit(HEADERS_MAX_BYTES)};
    const char *first_dot = strchr(token, '.');
    const char *second_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
    if (second_dot) {
        jwt->header = decode_object(token, first_dot);
        jwt->claims = decode_object(first_dot + 1, second_dot);
        jwt->signed_part = (struct bytes){token, (size_t)(second_dot - token)};
    }
    if (!second_dot || !json_is_object(jwt->header) || !json_is_object(jwt->claims) ||
        !base64_decode(bytes_of_text(second_dot + 1), BASE64_URL, &jwt->signature))
        return fail(error, STATUS_UNAUTHENTICATED, "the token is not a well-formed JWT");
    return STATUS_OK;
}

void jwt_free(struct jwt *jwt)
{
    json_decref(jwt->header);
    json_decref(jwt->claims);
    buffer_free(&jwt->signature);
}

const char *member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}
