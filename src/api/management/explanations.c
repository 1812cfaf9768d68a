/* The management API's answer to "why does this key miss?". */
#include "api/management/management.h"
#include "api/management/reports.h"
#include "base/tools.h"

#include <inttypes.h>

static json_t *clues_json(const struct diagnosis *diagnosis)
{
    static const char *const kinds[] = {[KEY_RECORD_ENTRY] = "entry",
                                        [KEY_RECORD_UPLOAD] = "upload",
                                        [KEY_RECORD_REMOVAL] = "removal"};
    json_t *clues = json_array();
    for (size_t index = 0; index < diagnosis->clue_count; index++) {
        const struct key_record *record = &diagnosis->clues[index].record;
        // clang-format off
        json_array_append_new(clues, json_pack("{s:s, s:s, s:o?, s:s, s:s, s:s, s:I, s:I}",
            "kind", kinds[record->kind],
            "outcome", outcome_name(diagnosis->clues[index].outcome),
            "id", record->entry ? json_sprintf("%" PRId64, record->entry) : NULL,
            "key", record->key,
            "version", record->version,
            "scope", record->scope,
            "sizeBytes", (json_int_t)record->size,
            "at", (json_int_t)record->at));
        // clang-format on
    }
    return clues;
}

static json_t *other_holders_json(const struct key_holders *holders)
{
    json_t *others = json_array();
    for (size_t index = 1; index < holders->count; index++)
        json_array_append_new(others, json_pack("{s:s, s:o}", "repoId", holders->items[index].id,
                                                "repository",
                                                json_unless_empty(holders->items[index].name)));
    return others;
}

static json_t *explanation_json(const struct explanation *explanation)
{
    const struct search *search = &explanation->search;
    const struct diagnosis *diagnosis = &explanation->diagnosis;
    const struct key_holder *holder = &explanation->holders.items[0];
    // clang-format off
    return json_pack("{s:s, s:s, s:o, s:s, s:o, s:s?, s:o, s:o, s:o, s:o, s:o, s:o?}",
        "outcome", outcome_name(diagnosis->outcome),
        "summary", diagnosis->summary,
        "advice", json_unless_empty(outcome_advice(diagnosis->outcome, diagnosis->removal)),
        "key", search->keys[0],
        "restoreKeys", texts_json(search->keys + 1, search->key_count - 1),
        "version", search->version,
        "scopes", texts_json(search->scopes, search->scope_count),
        "repoId", json_unless_empty(holder->id),
        "repository", json_unless_empty(holder->name),
        "otherRepositories", other_holders_json(&explanation->holders),
        "clues", clues_json(diagnosis),
        "lastLookup", explanation->has_last_lookup ? lookup_json(&explanation->last_lookup) : NULL);
    // clang-format on
}

static enum status explain(struct request *request, struct error *error)
{
    struct explanation *explanation = arena_allocate(&request->arena, sizeof *explanation);
    struct search *search = &explanation->search;
    struct text_list keys = {.count = 1};
    struct text_list scopes = {.count = 0};
    int tool = TOOL_ACTIONS;
    const struct parameter parameters[] = {
        {"key", .text = &keys.items[0], .is_required = true},
        {"restoreKeys", .list = &keys},
        {"scopes", .list = &scopes, .most = JOB_MAX_SCOPES},
        {"repository", .text = &search->repository},
        {"version", .text = &search->version},
        {"tool", .choice = &tool, .choices = tool_names},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    if (status != STATUS_OK)
        return status;

    if (tool != TOOL_ACTIONS)
        search->version = tool_version(tool, keys.items[0]);
    *search = (struct search){search->repository, search->version, scopes.items,
                              scopes.count,       keys.items,      keys.count};
    explanation->within = request->within;
    search_begin(request);
    status = engine_explain(services_of(request)->engine, explanation, error);
    search_end(request);
    return status == STATUS_OK ? reply_with_json(request, explanation_json(explanation)) : status;
}

static const struct route routes[] = {
    {"GET", "/explanation", "explain", explain, NULL},
};

const struct route_table explanation_routes = {MANAGEMENT_TABLE(routes), .quiet = true};
