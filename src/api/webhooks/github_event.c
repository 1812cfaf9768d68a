#include "api/webhooks/github_event.h"

#include "base/text.h"

#include <curl/curl.h>
#include <jansson.h>

static json_t *load_json(struct bytes text, json_error_t *fault)
{
    /* A pull request's description may hold any character. */
    return json_loadb(text.size > 0 ? text.data : "", text.size, JSON_ALLOW_NUL, fault);
}

/* A form is what GitHub sends unless it is told otherwise. */
static json_t *load_payload(struct bytes body, json_error_t *fault)
{
    const struct bytes field = bytes_of_text("payload=");
    if (body.size <= field.size || memcmp(body.data, field.data, field.size) != 0)
        return load_json(body, fault);

    struct buffer value = buffer_with_limit(SIZE_MAX);
    for (size_t index = field.size; index < body.size; index++) {
        const char *next = (const char *)body.data + index;
        buffer_append(&value, *next == '+' ? " " : next, 1);
    }
    int size = 0;
    char *decoded = curl_easy_unescape(NULL, value.data, (int)value.size, &size);
    json_t *payload = load_json((struct bytes){decoded, (size_t)size}, fault);
    curl_free(decoded);
    buffer_free(&value);
    return payload;
}

static bool member_is(const json_t *payload, const char *name, const char *value)
{
    const char *text = json_string_value(json_object_get(payload, name));
    return text && strcmp(text, value) == 0;
}

static enum ref_change change_in(const char *name, const json_t *payload)
{
    if (strcmp(name, "pull_request") == 0 && member_is(payload, "action", "reopened"))
        return REF_REOPENED;
    bool has_ended =
        strcmp(name, "delete") == 0 ||
        (strcmp(name, "pull_request") == 0 && member_is(payload, "action", "closed")) ||
        (strcmp(name, "merge_group") == 0 && member_is(payload, "action", "destroyed"));
    return has_ended ? REF_ENDED : REF_UNCHANGED;
}

/* Returns what json_unpack does. */
static int append_ref(const char *name, json_t *payload, struct buffer *ref, json_error_t *fault)
{
    json_int_t number = 0;
    const char *text = "";
    int result = 0;
    if (strcmp(name, "pull_request") == 0) {
        result = json_unpack_ex(payload, fault, 0, "{s:I}", "number", &number);
        buffer_format(ref, "refs/pull/%" JSON_INTEGER_FORMAT "/merge", number);
    } else if (strcmp(name, "merge_group") == 0) {
        result = json_unpack_ex(payload, fault, 0, "{s:{s:s}}", "merge_group", "head_ref", &text);
        buffer_append_text(ref, text);
    } else {
        result = json_unpack_ex(payload, fault, 0, "{s:s}", "ref", &text);
        buffer_format(ref, "refs/%s/%s", member_is(payload, "ref_type", "tag") ? "tags" : "heads",
                      text);
    }
    return result;
}

static enum status read_ref(const char *name, json_t *payload, struct ref_event *event,
                            struct error *error)
{
    struct buffer ref = buffer_over(event->ref, sizeof event->ref);
    json_int_t repository = 0;
    json_error_t fault;
    if (json_unpack_ex(payload, &fault, 0, "{s:{s:I}}", "repository", "id", &repository) != 0 ||
        append_ref(name, payload, &ref, &fault) != 0)
        return fail(error, STATUS_INVALID, "the payload is not that of a %s event: %s", name,
                    fault.text);
    text_format(event->repository, sizeof event->repository, "%" JSON_INTEGER_FORMAT, repository);
    /* No job can have saved to a ref with so long a name. */
    if (ref.overflowed)
        event->change = REF_UNCHANGED;
    return STATUS_OK;
}

enum status github_event_read(const char *name, struct bytes body, struct ref_event *event,
                              struct error *error)
{
    json_error_t fault;
    json_t *payload = load_payload(body, &fault);
    if (!payload)
        return fail(error, STATUS_INVALID, "the payload is not valid JSON: %s", fault.text);

    *event = (struct ref_event){.change = change_in(name, payload)};
    enum status status =
        event->change == REF_UNCHANGED ? STATUS_OK : read_ref(name, payload, event, error);
    json_decref(payload);
    return status;
}
