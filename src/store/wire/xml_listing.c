#include "store/wire/xml_listing.h"

#include "base/text.h"
#include "base/xml.h"

struct item {
    char name[BUCKET_NAME_BYTES + 1];
    char time[64];
    char detail[UPLOAD_ID_BYTES];
};

struct reading {
    const struct listing_layout *layout;
    enum status (*deliver)(struct reading *reading, int64_t time_ms, struct error *error);
    bucket_visitor *visit_object;
    upload_visitor *visit_upload;
    void *context;

    struct item item;
    struct page next;
    bool is_truncated;
    bool was_stopped;
};

static enum status keep(char *destination, size_t capacity, const char *text, struct error *error)
{
    if (text_copy(destination, capacity, text))
        return STATUS_OK;
    return fail(error, STATUS_INVALID, "a name or a token is too long");
}

static enum status read_member(struct reading *reading, const char *member, const char *text,
                               struct error *error)
{
    struct item *item = &reading->item;
    if (strcmp(member, reading->layout->name) == 0)
        return keep(item->name, sizeof item->name, text, error);
    if (strcmp(member, reading->layout->time) == 0)
        return keep(item->time, sizeof item->time, text, error);
    if (strcmp(member, reading->layout->detail) == 0)
        return keep(item->detail, sizeof item->detail, text, error);
    return STATUS_OK;
}

static enum status finish_item(struct reading *reading, struct error *error)
{
    struct item *item = &reading->item;
    const struct listing_layout *layout = reading->layout;
    if (!*item->name || !*item->detail)
        return fail(error, STATUS_INVALID, "an item lacks its %s or %s", layout->name,
                    layout->detail);
    /* SeaweedFS gives an unfinished upload no time. Taking it for new keeps it from any sweep. */
    int64_t time_ms;
    if (!layout->parse_time(item->time, &time_ms))
        time_ms = INT64_MAX;
    enum status status = reading->deliver(reading, time_ms, error);
    item->name[0] = item->time[0] = item->detail[0] = '\0';
    return status;
}

static enum status visit_element(void *context, const char *path, const char *text,
                                 struct error *error)
{
    struct reading *reading = context;
    const struct listing_layout *layout = reading->layout;
    const char *rest = text_after(path, layout->root);
    if (!rest || (*rest != '\0' && *rest != '/'))
        return fail(error, STATUS_INVALID, "it starts with %s", path);
    if (*rest++ == '\0' || reading->was_stopped)
        return STATUS_OK;

    const char *member = text_after(rest, layout->item);
    if (member && *member == '/')
        return read_member(reading, member + 1, text, error);
    if (member && *member == '\0')
        return finish_item(reading, error);
    if (strcmp(rest, layout->token) == 0)
        return keep(reading->next.token, sizeof reading->next.token, text, error);
    if (strcmp(rest, "NextUploadIdMarker") == 0)
        return keep(reading->next.upload_id, sizeof reading->next.upload_id, text, error);
    if (strcmp(rest, "IsTruncated") == 0)
        reading->is_truncated = strcmp(text, "true") == 0;
    return STATUS_OK;
}

static enum status read_page(struct bytes body, struct reading *reading, struct page *page,
                             struct error *error)
{
    enum status status = xml_read(body, visit_element, reading, error);
    if (status == STATUS_INVALID)
        return fail(error, STATUS_UNAVAILABLE, "the reply is no %s: %s", reading->layout->root,
                    error->message);
    bool goes_on =
        reading->layout->ends_without_token ? *reading->next.token != '\0' : reading->is_truncated;
    reading->next.is_last = !goes_on || reading->was_stopped;
    return status == STATUS_OK ? page_turn(page, &reading->next, error) : status;
}

static enum status deliver_object(struct reading *reading, int64_t time_ms, struct error *error)
{
    struct bucket_object object = {.name = reading->item.name, .modified_ms = time_ms};
    if (!parse_count(reading->item.detail, &object.size))
        return fail(error, STATUS_INVALID, "a %s is not a number", reading->layout->detail);
    reading->was_stopped = !reading->visit_object(reading->context, &object);
    return STATUS_OK;
}

enum status xml_read_objects(const struct listing_layout *layout, struct bytes body,
                             bucket_visitor *visit, void *context, struct page *page,
                             struct error *error)
{
    struct reading reading = {
        .layout = layout, .deliver = deliver_object, .visit_object = visit, .context = context};
    return read_page(body, &reading, page, error);
}

static enum status deliver_upload(struct reading *reading, int64_t time_ms, struct error *error)
{
    struct unfinished_upload upload = {reading->item.name, reading->item.detail, time_ms};
    return reading->visit_upload(reading->context, &upload, error);
}

enum status xml_read_uploads(const struct listing_layout *layout, struct bytes body,
                             upload_visitor *visit, void *context, struct page *page,
                             struct error *error)
{
    struct reading reading = {
        .layout = layout, .deliver = deliver_upload, .visit_upload = visit, .context = context};
    return read_page(body, &reading, page, error);
}
