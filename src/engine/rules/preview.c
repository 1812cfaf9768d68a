/* What a file's rules would do, if they were put in force now. */
#include "base/memory.h"
#include "base/text.h"
#include "catalog/reports.h"
#include "engine/access/names.h"
#include "engine/management.h"
#include "engine/rules/budgets.h"
#include "engine/rules/retention.h"
#include "engine/rules/rules_file.h"

#include <stdlib.h>

struct allow_lists {
    struct pattern_list present;
    struct pattern_list proposed;
};

static enum status look_up(struct engine *engine, struct pattern *pattern,
                           struct rules_preview *preview, struct error *error)
{
    enum status status = names_look_up(engine, pattern, error);
    if (pattern_is_unresolved(pattern))
        pattern_list_add(&preview->unresolved, pattern);
    return status;
}

static enum status find_ids(struct engine *engine, struct rules *rules, struct allow_lists *lists,
                            struct rules_preview *preview, struct error *error)
{
    enum status status = rules_list_allowed(engine, rules_hold(engine), &lists->present, error);
    rules_release(engine);
    for (size_t index = 0; index < lists->present.count; index++)
        lists->present.items[index].ids = engine_pattern_ids(engine, &lists->present.items[index]);

    if (status == STATUS_OK)
        status = rules_list_allowed(engine, rules, &lists->proposed, error);
    for (size_t index = 0; status == STATUS_OK && index < lists->proposed.count; index++)
        status = look_up(engine, &lists->proposed.items[index], preview, error);
    for (size_t index = 0; status == STATUS_OK && rules_match_at(rules, index); index++)
        status = look_up(engine, rules_match_at(rules, index), preview, error);
    return status;
}

static bool admits(const struct pattern_list *list, struct candidate repository)
{
    for (size_t index = 0; index < list->count; index++)
        if (pattern_matches(&list->items[index], repository))
            return true;
    return false;
}

static void note_change(const struct engine *engine, const struct rules *rules,
                        const struct allow_lists *lists, const struct repository *repository,
                        struct buffer *changes)
{
    const struct caller *caller = &repository->caller;
    const struct candidate candidate = {caller->id, caller->owner, NULL};
    bool is_admitted = admits(&lists->present, candidate);
    bool would_be_admitted = admits(&lists->proposed, candidate);
    int64_t budget = budget_under(engine, rules, candidate);
    struct repository_change change = {
        .gains_access = *caller->refusal && would_be_admitted && !is_admitted,
        .loses_access = *caller->owner && is_admitted && !would_be_admitted,
        .bytes = repository->bytes,
        .exceeded_budget = repository->bytes > budget ? budget : 0,
    };
    text_copy(change.id, sizeof change.id, caller->id);
    text_copy(change.name, sizeof change.name, caller->name);
    if (change.gains_access || change.loses_access || change.exceeded_budget)
        buffer_append(changes, &change, sizeof change);
}

static enum status find_changes(struct engine *engine, const struct rules *rules,
                                const struct allow_lists *lists, struct buffer *changes,
                                struct error *error)
{
    static const enum report_kind kinds[] = {REPORT_REFUSED, REPORT_REPOSITORIES};
    struct buffer rows = buffer_with_limit(SIZE_MAX);
    enum status status = STATUS_OK;
    for (size_t kind = 0; status == STATUS_OK && kind < COUNT_OF(kinds); kind++) {
        const struct report_query query = {
            .kind = kinds[kind], .limit = INT32_MAX, .since_minute = WITHOUT_TOTALS};
        status = catalog_report(engine->catalog, &query, &rows, error);
        const struct repository *repositories = (const struct repository *)rows.data;
        /* A refused repository that has entries is in both reports. */
        for (size_t index = 0; index < rows.size / sizeof *repositories; index++)
            if (query.kind == REPORT_REPOSITORIES || repositories[index].entries == 0)
                note_change(engine, rules, lists, &repositories[index], changes);
    }
    buffer_free(&rows);
    return status;
}

enum status engine_preview_rules(struct engine *engine, struct rules *rules,
                                 struct rules_preview *preview, struct error *error)
{
    struct allow_lists lists = {0};
    *preview = (struct rules_preview){.changes = buffer_with_limit(SIZE_MAX)};
    preview->removals = allocate((rules->retention_count + 1) * sizeof *preview->removals);

    engine_catch_up(engine);
    enum status status = find_ids(engine, rules, &lists, preview, error);
    if (status == STATUS_OK)
        status = find_changes(engine, rules, &lists, &preview->changes, error);
    if (status == STATUS_OK && rules->retention_count > 0)
        status = retention_preview(engine, rules, preview->removals, error);
    pattern_list_free(&lists.present);
    pattern_list_free(&lists.proposed);
    return status;
}

void rules_preview_free(struct rules_preview *preview)
{
    buffer_free(&preview->changes);
    free(preview->removals);
    pattern_list_free(&preview->unresolved);
}
