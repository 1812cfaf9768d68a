/* A lookup finds the best match, and checks that its bytes are in the store. If they are gone, it
 * removes that entry and matches again. Any failure is answered as a miss, so the job goes on. */
#include "engine/lookup.h"

#include "base/text.h"
#include "engine/admin/activity.h"
#include "engine/admin/job_reports.h"
#include "engine/input.h"
#include "engine/restore/accesses.h"
#include "engine/restore/direct_download.h"
#include "engine/restore/matching.h"
#include "engine/restore/validation.h"
#include "engine/space/dead_entries.h"

/* How long one lookup goes on healing entries, as after a wiped store, before it is a miss. */
#define HEALING_MS (3 * SECOND_MS)

struct question {
    struct engine *engine;
    struct search search;
    const char *scopes[JOB_MAX_SCOPES];
    const char *keys[LOOKUP_MAX_KEYS];
    enum outcome outcome_if_failed;
};

static bool is_asked(const struct search *search, const char *key)
{
    for (size_t index = 0; index < search->key_count; index++)
        if (strcmp(search->keys[index], key) == 0)
            return true;
    return false;
}

static enum status build_search(struct question *question, const struct lookup *lookup,
                                struct error *error)
{
    struct search *search = &question->search;
    *search = (struct search){.repository = lookup->job->repository,
                              .version = lookup->version,
                              .scopes = question->scopes,
                              .keys = question->keys};

    if (lookup->key_count == 0)
        return key_check(NULL, error);
    if (lookup->key_count > LOOKUP_MAX_KEYS)
        return fail(error, STATUS_INVALID, "the lookup has %zu keys, and the limit is %d",
                    lookup->key_count, LOOKUP_MAX_KEYS);
    enum status status = version_check(lookup->version, error);
    for (size_t index = 0; status == STATUS_OK && index < lookup->key_count; index++) {
        const char *key = lookup->keys[index];
        /* An empty restore key would match everything. */
        if (index > 0 && (!*key || is_asked(search, key)))
            continue;
        status = key_check(key, error);
        question->keys[search->key_count++] = key;
    }
    if (status != STATUS_OK)
        return status;
    return job_read_scopes(lookup->job, question->scopes, &search->scope_count, error);
}

static enum status find_valid_match(struct question *question, struct match *match,
                                    struct error *error)
{
    struct engine *engine = question->engine;
    enum status status = search_answer(engine, &question->search, match, error);

    for (int64_t deadline = 0; status == STATUS_OK;) {
        question->outcome_if_failed = OUTCOME_STORE_FAILED;
        status = location_validate(engine, &match->location, error);
        if (status != STATUS_ABSENT)
            return status;
        if (deadline == 0)
            deadline = monotonic_ms() + HEALING_MS;
        else if (monotonic_ms() > deadline)
            return status;

        status = location_heal(engine, &match->location, error);
        if (status != STATUS_OK)
            return status;
        question->outcome_if_failed = OUTCOME_DATABASE_FAILED;
        /* Ask the database directly, since the cache may still give the entry that is gone. */
        status = catalog_match(engine->catalog, &question->search, match, error);
    }
    return status;
}

enum status engine_lookup(struct engine *engine, const struct lookup *lookup, struct hit *hit,
                          struct error *error)
{
    struct question question;
    struct match match;

    question.engine = engine;
    question.outcome_if_failed = OUTCOME_DATABASE_FAILED;
    hit->direct_url = NULL;
    enum status status = build_search(&question, lookup, error);
    if (status != STATUS_OK)
        return status;

    status = find_valid_match(&question, &match, error);
    activity_add(engine, lookup->job->repository, status == STATUS_OK ? TOTAL_HITS : TOTAL_MISSES,
                 1);
    enum outcome miss = status == STATUS_ABSENT ? OUTCOME_UNEXAMINED : question.outcome_if_failed;
    const struct answered_lookup answered = {
        lookup, &question.search, status == STATUS_OK ? OUTCOME_HIT : miss, &match, error};
    journal_note_lookup(engine, &answered);
    job_reports_note_lookup(engine, &answered, status == STATUS_OK ? match.location.size : 0);
    if (status != STATUS_OK) {
        if (status != STATUS_ABSENT)
            log_event(engine->runtime->log, LOG_WARNING,
                      "a lookup failed, and is answered as a miss",
                      LOG_TEXT("key", lookup->keys[0]), LOG_TEXT("error", error->message));
        return STATUS_ABSENT;
    }

    accesses_record(engine, match.location.number, true);
    hit->location = match.location.id;
    hit->scope = question.scopes[match.scope_index];
    hit->size = match.location.size;
    hit->created_at = match.location.created_at;
    hit->direct_url = direct_url_for_lookup(engine, lookup, &match.location);
    text_copy(hit->key, sizeof hit->key, match.key);
    restores_note(engine, lookup, hit, match.location.number);
    return STATUS_OK;
}

enum status engine_list(struct engine *engine, const struct job *job, const char *prefix,
                        entry_visitor *show, void *context, struct error *error)
{
    const char *scopes[JOB_MAX_SCOPES];
    struct search search = {
        .repository = job->repository, .scopes = scopes, .keys = &prefix, .key_count = 1};

    enum status status = key_check(prefix, error);
    if (status == STATUS_OK)
        status = job_read_scopes(job, scopes, &search.scope_count, error);
    if (status == STATUS_OK)
        status = catalog_list_by_prefix(engine->catalog, &search, show, context, error);
    return status;
}
