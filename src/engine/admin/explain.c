#include "engine/explain.h"

#include "base/text.h"
#include "base/tools.h"
#include "engine/admin/diagnose.h"
#include "engine/admin/messages.h"
#include "engine/management.h"
#include "engine/names.h"
#include "engine/restore/validation.h"

static void drop_past_refusals(struct engine *engine, const struct report_query *order,
                               struct buffer *rows)
{
    struct repository *repositories = (struct repository *)rows->data;
    int64_t kept = 0;
    for (size_t index = 0; index < rows->size / sizeof *repositories && kept < order->limit;
         index++) {
        struct caller *caller = &repositories[index].caller;
        if (*caller->refusal &&
            engine_allows(engine, (struct candidate){caller->id, caller->owner, NULL}))
            caller->refusal[0] = '\0';
        if (*caller->refusal || order->kind != REPORT_REFUSED)
            repositories[kept++] = repositories[index];
    }
    rows->size = kept * sizeof *repositories;
}

enum status engine_report(struct engine *engine, const struct report_query *order,
                          struct buffer *rows, struct error *error)
{
    engine_catch_up(engine);
    struct report_query query = *order;
    if (query.kind == REPORT_REFUSED)
        query.limit += REFUSED_CALLERS_KEPT;
    enum status status = catalog_report(engine->catalog, &query, rows, error);
    if (status == STATUS_OK && (query.kind == REPORT_REFUSED || query.kind == REPORT_REPOSITORIES))
        drop_past_refusals(engine, order, rows);
    return status;
}

static enum status recall_last_lookup(struct engine *engine, struct explanation *explanation,
                                      struct error *error)
{
    const char *version = explanation->search.version;
    const struct report_query order = {.kind = REPORT_LOOKUPS,
                                       .tool =
                                           version ? tool_names[tool_of_version(version)] : NULL,
                                       .limit = 1,
                                       .repository = explanation->search.repository,
                                       .within = explanation->within,
                                       .key = explanation->search.keys[0]};
    struct buffer rows = buffer_with_limit(SIZE_MAX);
    enum status status = engine_report(engine, &order, &rows, error);
    explanation->has_last_lookup = status == STATUS_OK && rows.size > 0;
    if (explanation->has_last_lookup)
        memcpy(&explanation->last_lookup, rows.data, sizeof explanation->last_lookup);
    buffer_free(&rows);
    return status;
}

static void complete_from_last_lookup(struct explanation *explanation)
{
    const struct recorded_lookup *last = &explanation->last_lookup;
    struct search *search = &explanation->search;
    search->repository = last->repository;
    if (!search->version)
        search->version = last->version;
    if (search->scope_count == 0) {
        search->scope_count = list_unpack(&last->scopes, explanation->scopes, JOB_MAX_SCOPES);
        search->scopes = explanation->scopes;
    }
    if (search->key_count == 1) {
        search->key_count = list_unpack(&last->keys, explanation->keys, LOOKUP_MAX_KEYS);
        search->keys = explanation->keys;
    }
}

/* The diagnosis reads only some of the keys under a prefix, so a real match overrules it. */
static enum status find_match(struct engine *engine, struct explanation *explanation,
                              struct match *match, struct error *error)
{
    struct diagnosis *diagnosis = &explanation->diagnosis;
    const struct key_record *closest = &diagnosis->clues[0].record;
    const char *closest_scope = closest->scope;
    struct search search = explanation->search;
    if ((!search.version || search.scope_count == 0) && diagnosis->outcome != OUTCOME_HIT)
        return STATUS_ABSENT;
    if (!search.version)
        search.version = closest->version;
    if (search.scope_count == 0) {
        search.scopes = &closest_scope;
        search.scope_count = 1;
    }

    enum status status = catalog_match(engine->catalog, &search, match, error);
    if (status == STATUS_OK && is_tool_version(search.version) &&
        strcmp(match->key, search.keys[0]) != 0)
        return STATUS_ABSENT;
    if (status == STATUS_OK) {
        diagnosis->outcome = OUTCOME_HIT;
        summarize_hit(&search, match->key, search.scopes[match->scope_index], diagnosis->summary);
    }
    return status;
}

static void check_store(struct engine *engine, const struct match *match,
                        struct diagnosis *diagnosis)
{
    struct error failure;
    struct location location = match->location;
    enum status status = location_validate(engine, &location, &failure);
    /* A Merge may have moved the bytes meanwhile. */
    if (status == STATUS_ABSENT &&
        catalog_find_location(engine->catalog, location.id, &location, &failure) == STATUS_OK)
        status = location_validate(engine, &location, &failure);

    if (status == STATUS_ABSENT) {
        diagnosis->outcome = OUTCOME_DANGLING;
        text_copy(diagnosis->summary, sizeof diagnosis->summary,
                  "An entry matches, but its bytes are gone from the store. "
                  "The next lookup will remove it.");
    } else if (status != STATUS_OK) {
        diagnosis->outcome = OUTCOME_STORE_FAILED;
        summarize_failure(diagnosis->outcome, &failure, diagnosis->summary);
    }
}

static enum status explain_in_repository(struct engine *engine, struct explanation *explanation,
                                         struct error *error)
{
    struct match match;
    enum status status =
        diagnose(engine->catalog, &explanation->search, NULL, &explanation->diagnosis, error);
    if (status == STATUS_OK)
        status = find_match(engine, explanation, &match, error);
    if (status == STATUS_OK)
        check_store(engine, &match, &explanation->diagnosis);
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

static void keep_holders_within(struct key_holders *holders, const char *within)
{
    size_t kept = 0;
    for (size_t index = 0; index < holders->count; index++)
        if (word_set_has(within, holders->items[index].id))
            holders->items[kept++] = holders->items[index];
    memset(holders->items + kept, 0, (holders->count - kept) * sizeof *holders->items);
    holders->count = kept;
}

/* Finds the repositories that know the primary key or, failing that, a restore key. */
static enum status find_holders(struct engine *engine, struct explanation *explanation,
                                struct error *error)
{
    const struct search *search = &explanation->search;
    struct key_holders *holders = &explanation->holders;
    for (size_t index = 0; index < search->key_count && holders->count == 0; index++) {
        enum status status = catalog_find_key_holders(engine->catalog, search->keys[index],
                                                      search->repository, holders, error);
        if (status != STATUS_OK)
            return status;
        keep_holders_within(holders, explanation->within);
    }
    return STATUS_OK;
}

enum status engine_explain(struct engine *engine, struct explanation *explanation,
                           struct error *error)
{
    struct search *search = &explanation->search;
    struct diagnosis *diagnosis = &explanation->diagnosis;

    enum status status = recall_last_lookup(engine, explanation, error);
    if (explanation->has_last_lookup)
        complete_from_last_lookup(explanation);
    if (status == STATUS_OK)
        status = find_holders(engine, explanation, error);
    if (status != STATUS_OK)
        return status;

    if (explanation->holders.count > 0) {
        search->repository = explanation->holders.items[0].id;
        return explain_in_repository(engine, explanation, error);
    }
    diagnosis->outcome = OUTCOME_NEVER_SAVED;
    text_copy(diagnosis->summary, sizeof diagnosis->summary,
              search->repository
                  ? "No repository of that name or id has reached the server. A name that is listed"
                    " as (unverified) must be given with that mark."
                  : "There is no record of a save or a lookup of this key, in any repository.");
    return STATUS_OK;
}
