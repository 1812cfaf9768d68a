#include "store/wire/replies.h"

#include "base/text.h"
#include "base/xml.h"

/* The first error of a reply, which in a batch delete may follow many that are none. */
struct refusal_reading {
    struct bucket_refusal *first;
    struct bucket_refusal current;
};

static bool is_element(const char *path, const char *last_steps)
{
    size_t size = strlen(path);
    size_t tail = strlen(last_steps);
    return size >= tail && strcmp(path + size - tail, last_steps) == 0 &&
           (size == tail || path[size - tail - 1] == '/');
}

static enum status visit_refusal(void *context, const char *path, const char *text,
                                 struct error *error)
{
    (void)error;
    struct refusal_reading *reading = context;
    struct bucket_refusal *current = &reading->current;
    if (is_element(path, "Error/Code")) {
        text_copy(current->code, sizeof current->code, text);
    } else if (is_element(path, "Error/Message")) {
        text_copy(current->message, sizeof current->message, text);
    } else if (is_element(path, "Error/Region")) {
        text_copy(current->region, sizeof current->region, text);
    } else if (is_element(path, "Error")) {
        bool was_gone_already =
            text_after(path, "DeleteResult/") && strcmp(current->code, "NoSuchKey") == 0;
        if (!*reading->first->code && !was_gone_already)
            *reading->first = *current;
        *current = (struct bucket_refusal){0};
    }
    return STATUS_OK;
}

static bool read_json_refusal(struct bytes body, struct bucket_refusal *refusal)
{
    json_t *reply = json_loadb(body.data, body.size, 0, NULL);
    const char *code = "";
    const char *message = "";
    /* OAuth's form, else that of Google's APIs. */
    if (json_unpack(reply, "{s:s, s?s}", "error", &code, "error_description", &message) != 0) {
        json_unpack(reply, "{s:{s:s}}", "error", "message", &message);
        json_unpack(reply, "{s:{s:[{s:s}]}}", "error", "errors", "reason", &code);
    }
    text_copy(refusal->code, sizeof refusal->code, code);
    text_copy(refusal->message, sizeof refusal->message, message);
    bool is_json = reply != NULL;
    json_decref(reply);
    return is_json;
}

void refusal_read(struct bytes body, struct bucket_refusal *refusal)
{
    struct refusal_reading reading = {.first = refusal};
    struct error ignored;
    *refusal = (struct bucket_refusal){0};
    if (body.size > 0 && !read_json_refusal(body, refusal) &&
        xml_read(body, visit_refusal, &reading, &ignored) != STATUS_OK)
        *refusal = (struct bucket_refusal){0};
    /* Microsoft's services add lines of ids and times. */
    refusal->message[strcspn(refusal->message, "\r\n")] = '\0';
}

struct field_reading {
    const char *root;
    const struct xml_field *fields;
    size_t count;
};

static enum status visit_field(void *context, const char *path, const char *text,
                               struct error *error)
{
    const struct field_reading *reading = context;
    const char *rest = text_after(path, reading->root);
    if (!rest || (*rest != '\0' && *rest != '/'))
        return fail(error, STATUS_INVALID, "it starts with %s", path);
    for (size_t index = 0; *rest && index < reading->count; index++) {
        const struct xml_field *field = &reading->fields[index];
        if (strcmp(rest + 1, field->path) == 0 && !text_copy(field->text, field->capacity, text))
            return fail(error, STATUS_INVALID, "its %s is too long", field->path);
    }
    return STATUS_OK;
}

enum status xml_read_fields(struct bytes document, const char *root, const struct xml_field *fields,
                            size_t count, struct error *error)
{
    struct field_reading reading = {root, fields, count};
    for (size_t index = 0; index < count; index++)
        fields[index].text[0] = '\0';
    if (xml_read(document, visit_field, &reading, error) != STATUS_OK)
        return fail(error, STATUS_UNAVAILABLE, "the reply is no %s: %s", root, error->message);
    for (size_t index = 0; index < count; index++)
        if (fields[index].text[0] == '\0')
            return fail(error, STATUS_UNAVAILABLE, "the %s has no %s", root, fields[index].path);
    return STATUS_OK;
}

bool reply_read_count(const json_t *value, int64_t *count)
{
    *count = json_integer_value(value);
    return json_is_string(value) ? parse_count(json_string_value(value), count)
                                 : json_is_integer(value) && *count >= 0;
}

bool served_range_parse(const char *header, struct served_range *range)
{
    char copy[64];
    const char *numbers = header ? text_after(header, "bytes ") : NULL;
    if (!numbers || !text_copy(copy, sizeof copy, numbers))
        return false;
    char *rest = copy;
    const char *first = strsep(&rest, "-");
    const char *last = strsep(&rest, "/");
    return rest && parse_count(first, &range->first) && parse_count(last, &range->last) &&
           parse_count(rest, &range->size) && range->first <= range->last &&
           range->last < range->size;
}

enum status page_turn(struct page *page, const struct page *next, struct error *error)
{
    bool is_stuck =
        strcmp(page->token, next->token) == 0 && strcmp(page->upload_id, next->upload_id) == 0;
    if (!next->is_last && (is_stuck || !*next->token))
        return fail(error, STATUS_UNAVAILABLE, "the listing goes on, but does not say where");
    *page = *next;
    return STATUS_OK;
}
