#include "api/management/copy_order.h"

#include "api/json.h"
#include "engine/upload.h"

static enum status read_entry(const json_t *item, struct arena *arena, struct copied_entry *entry,
                              struct error *error)
{
    struct entry_history *history = &entry->history;
    const struct {
        const char *name;
        const char **text;
        int64_t *count;
    } members[] = {
        {"id", .text = &entry->id},
        {"locationId", .text = &entry->location},
        {"repoId", .text = &entry->repository},
        {"ownerId", .text = &history->owner},
        {"scope", .text = &entry->scope},
        {"version", .text = &entry->version},
        {"key", .text = &entry->key},
        {"repository", .text = &entry->repository_name},
        {"run", .text = &entry->run},
        {"workflow", .text = &entry->workflow},
        {"actor", .text = &entry->actor},
        {"client", .text = &entry->client},
        {"runner", .text = &entry->runner},
        {"toolHeaders", .text = &entry->tool_headers},
        {"sizeBytes", .count = &entry->size},
        {"updatedAt", .count = &history->created_at},
        {"accessedAt", .count = &history->accessed_at},
        {"hits", .count = &history->hits},
    };
    entry->size = SIZE_UNKNOWN;
    history->is_gzip = json_is_true(json_object_get(item, "gzip"));
    history->is_dead = json_is_true(json_object_get(item, "dead"));
    history->is_on_other_ref = json_is_true(json_object_get(item, "onOtherRef"));

    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < COUNT_OF(members); index++) {
        const char *name = members[index].name;
        const json_t *value = json_object_get(item, name);
        status = members[index].text
                     ? json_read_text(value, name, arena, members[index].text, error)
                     : json_read_count(value, name, members[index].count, error);
    }
    return status;
}

static enum status read_order(const json_t *order, struct arena *arena, struct copy *copy,
                              struct error *error)
{
    const json_t *items = json_object_get(order, "items");
    copy->count = json_array_size(items);
    if (copy->count == 0 || copy->count > COPY_MAX_ENTRIES)
        return fail(error, STATUS_INVALID, "items must be 1 to %d entries", COPY_MAX_ENTRIES);
    copy->entries = arena_allocate(arena, copy->count * sizeof *copy->entries);
    copy->is_foreign = json_is_true(json_object_get(order, "foreign"));

    enum status status =
        json_read_text(json_object_get(order, "from"), "from", arena, &copy->url, error);
    if (status == STATUS_OK)
        status =
            json_read_text(json_object_get(order, "apiKey"), "apiKey", arena, &copy->key, error);
    for (size_t index = 0; status == STATUS_OK && index < copy->count; index++)
        status = read_entry(json_array_get(items, index), arena, &copy->entries[index], error);
    return status;
}

enum status copy_order_read(struct bytes body, struct arena *arena, struct copy *copy,
                            struct error *error)
{
    json_t *order = NULL;
    enum status status = json_read_object(body, &order, error);
    if (status != STATUS_OK)
        return status;
    status = read_order(order, arena, copy, error);
    json_decref(order);
    return status;
}
