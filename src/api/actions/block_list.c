#include "api/actions/block_list.h"

#include "base/limits.h"
#include "base/text.h"
#include "base/xml.h"

struct reading {
    struct arena *arena;
    struct listed_blocks *list;
    size_t capacity;
};

static void add_name(struct reading *reading, const char *name)
{
    struct listed_blocks *list = reading->list;
    if (list->count == reading->capacity) {
        reading->capacity = reading->capacity * 4 + 16;
        const char **names = arena_allocate(reading->arena, reading->capacity * sizeof *names);
        for (size_t index = 0; index < list->count; index++)
            names[index] = list->names[index];
        list->names = names;
    }
    list->names[list->count++] = name;
}

/* An Upload keeps one block under each name, so the three kinds of element mean the same. */
static bool names_block(const char *path)
{
    const char *element = text_after(path, "BlockList/");
    return element && (strcmp(element, "Latest") == 0 || strcmp(element, "Uncommitted") == 0 ||
                       strcmp(element, "Committed") == 0);
}

static enum status read_element(void *context, const char *path, const char *text,
                                struct error *error)
{
    struct reading *reading = context;
    if (strcmp(path, "BlockList") == 0)
        return STATUS_OK;
    if (!names_block(path))
        return fail(error, STATUS_INVALID, "a block list has no element %s", path);
    if (reading->list->count == UPLOAD_MAX_BLOCKS)
        return fail(error, STATUS_TOO_LARGE, "the block list is over the limit of %d blocks",
                    UPLOAD_MAX_BLOCKS);

    const char *name = text_trim(arena_text(reading->arena, bytes_of_text(text)));
    if (!*name)
        return fail(error, STATUS_INVALID, "the block list has an empty block id");
    if (strlen(name) > BLOCK_ID_MAX_BYTES)
        return fail(error, STATUS_TOO_LARGE, "a block id is over the limit of %d bytes",
                    BLOCK_ID_MAX_BYTES);
    add_name(reading, name);
    return STATUS_OK;
}

enum status block_list_parse(struct bytes document, struct arena *arena, struct listed_blocks *list,
                             struct error *error)
{
    *list = (struct listed_blocks){0};
    return xml_read(document, read_element, &(struct reading){arena, list, 0}, error);
}
