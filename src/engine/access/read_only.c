/* The repositories that READ_ONLY_API_KEY_REPOSITORIES names. */
#include "base/text.h"
#include "engine/access/names.h"
#include "engine/explain.h"

static bool is_covered(const struct pattern_list *list, const struct caller *caller)
{
    for (size_t index = 0; index < list->count; index++)
        if (pattern_covers(&list->items[index],
                           (struct candidate){caller->id, caller->owner, NULL}))
            return true;
    return false;
}

enum status engine_read_only_repositories(struct engine *engine, struct buffer *ids,
                                          struct error *error)
{
    const struct report_query all = {
        .kind = REPORT_REPOSITORIES, .limit = INT32_MAX, .since_minute = WITHOUT_TOTALS};
    struct buffer rows = buffer_with_limit(SIZE_MAX);
    struct pattern_list list = {0};
    enum status status =
        read_only_list_parse(engine->settings->read_only_api_key_repositories, &list, error);
    for (size_t index = 0; index < list.count; index++)
        list.items[index].ids = engine_pattern_ids(engine, &list.items[index]);
    if (status == STATUS_OK)
        status = engine_report(engine, &all, &rows, error);

    const struct repository *repositories = (const struct repository *)rows.data;
    for (size_t index = 0; index < rows.size / sizeof *repositories; index++)
        if (is_covered(&list, &repositories[index].caller))
            word_set_add(ids, repositories[index].caller.id);
    pattern_list_free(&list);
    buffer_free(&rows);
    return status;
}
