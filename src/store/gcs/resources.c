#include "store/gcs/resources.h"

#include "base/text.h"

static bool read_object(const json_t *item, struct bucket_object *object)
{
    const char *updated = json_string_value(json_object_get(item, "updated"));
    /* An emulator gives a composed object no time. Taking it for new keeps it from any sweep. */
    if (!updated || !time_parse(updated, &object->modified_ms))
        object->modified_ms = INT64_MAX;
    object->name = json_string_value(json_object_get(item, "name"));
    return object->name && reply_read_count(json_object_get(item, "size"), &object->size);
}

static bool read_listing(json_t *listing, bucket_visitor *visit, void *context, struct page *next)
{
    const char *kind;
    const char *token = "";
    json_t *items = NULL;
    /* An empty page has no items, so only its kind tells it from any other JSON. */
    if (json_unpack(listing, "{s:s, s?o, s?s}", "kind", &kind, "items", &items, "nextPageToken",
                    &token) != 0 ||
        strcmp(kind, "storage#objects") != 0 || !text_copy(next->token, sizeof next->token, token))
        return false;
    bool goes_on = true;
    for (size_t index = 0; index < json_array_size(items) && goes_on; index++) {
        struct bucket_object object;
        if (!read_object(json_array_get(items, index), &object))
            return false;
        goes_on = visit(context, &object);
    }
    next->is_last = !goes_on || !*token;
    return !items || json_is_null(items) || json_is_array(items);
}

enum status gcs_read_objects(struct bytes body, bucket_visitor *visit, void *context,
                             struct page *page, struct error *error)
{
    json_t *listing = json_loadb(body.data, body.size, 0, NULL);
    struct page next = {0};
    bool is_sound = read_listing(listing, visit, context, &next);
    json_decref(listing);
    return is_sound ? page_turn(page, &next, error)
                    : fail(error, STATUS_UNAVAILABLE, "gcs: the reply is no listing of objects");
}

enum status gcs_read_size(struct bytes body, int64_t *size, struct error *error)
{
    json_t *object = json_loadb(body.data, body.size, 0, NULL);
    bool is_sound = reply_read_count(json_object_get(object, "size"), size);
    json_decref(object);
    return is_sound ? STATUS_OK
                    : fail(error, STATUS_UNAVAILABLE,
                           "gcs: the reply describes no object: check the endpoint");
}

bool gcs_reports_other_md5(struct bytes body, const char *md5)
{
    json_t *object = json_loadb(body.data, body.size, 0, NULL);
    const char *reported = json_string_value(json_object_get(object, "md5Hash"));
    bool differs = reported && *reported && strcmp(reported, md5) != 0;
    json_decref(object);
    return differs;
}

enum status gcs_read_signature(struct bytes body, struct buffer *signature, struct error *error)
{
    json_t *reply = json_loadb(body.data, body.size, 0, NULL);
    const char *text = json_string_value(json_object_get(reply, "signedBlob"));
    bool is_sound = text && *text && base64_decode(bytes_of_text(text), BASE64_STANDARD, signature);
    json_decref(reply);
    return is_sound ? STATUS_OK : fail(error, STATUS_INVALID, "IAM gave no signedBlob");
}
