/* A get is a lookup and a download in one. A payload in the database comes with the match. */
#include "engine/tools/search.h"

#include "base/text.h"
#include "engine/admin/job_reports.h"
#include "engine/restore/accesses.h"
#include "engine/restore/match_download.h"
#include "engine/restore/validation.h"
#include "engine/space/removal.h"
#include "engine/tools/bazel.h"

struct getting {
    struct engine *engine;
    struct tool_search where;
    struct tool_entry entry; /* its location's number is 0 for a blob that is only held */
    struct download *download;
    enum outcome outcome_if_failed;
};

/* Bazel may fetch a blob hours after the hit that named it, and fails if the blob is gone. */
static enum status open_held_blob(struct getting *getting, struct error *error)
{
    struct location_id location;
    enum status status =
        catalog_find_held_blob(getting->engine->catalog, &getting->where.search, &location, error);
    if (status != STATUS_OK)
        return status;
    return engine_open_download(getting->engine, location, &getting->download, error);
}

static enum status open_entry(struct getting *getting, struct error *error)
{
    struct engine *engine = getting->engine;
    const struct search *search = &getting->where.search;
    const struct location *location = &getting->entry.location;
    struct buffer bytes = buffer_with_limit(SIZE_MAX);

    enum status status =
        catalog_find_exact(engine->catalog, search, &getting->entry, &bytes, error);
    if (status == STATUS_OK)
        return download_open_match(engine, search->repository, location, bytes, &getting->download,
                                   error);
    buffer_free(&bytes);
    if (status == STATUS_DAMAGED)
        return location_heal_after(engine, location, status, error);
    if (status == STATUS_ABSENT && is_bazel_blob_version(search->version))
        return open_held_blob(getting, error);
    return status;
}

static enum status open_hit(struct getting *getting, const struct tool_key *key,
                            struct error *error)
{
    enum status status = database_expect_up(getting->engine, error);
    if (status == STATUS_OK)
        status = open_entry(getting, error);
    if (status != STATUS_OK)
        return status;

    getting->outcome_if_failed = OUTCOME_STORE_FAILED;
    if (key->tool == TOOL_BAZEL && text_after(key->key, BAZEL_RESULT_PREFIX)) {
        status = bazel_keep_blobs(getting->engine, key->job, getting->download, error);
        if (status == STATUS_ABSENT)
            getting->outcome_if_failed = OUTCOME_BLOBS_GONE;
    }
    return status == STATUS_OK ? download_select_all(getting->download, error) : status;
}

static enum outcome outcome_of(const struct getting *getting, enum status status)
{
    if (status == STATUS_OK)
        return OUTCOME_HIT;
    bool is_gone = status == STATUS_ABSENT || status == STATUS_DAMAGED;
    if (is_gone && getting->outcome_if_failed != OUTCOME_BLOBS_GONE)
        return OUTCOME_UNEXAMINED;
    return getting->outcome_if_failed;
}

static void record(const struct getting *getting, const struct tool_key *key, enum status status,
                   const struct error *error)
{
    const struct lookup lookup = {.job = key->job, .client = key->client};
    struct match match;
    match.scope_index = getting->entry.scope_index;
    text_copy(match.key, sizeof match.key, key->key);

    tool_metric_add(getting->engine->runtime->metrics, key->tool,
                    status == STATUS_OK ? TOOL_HITS : TOOL_MISSES, 1);
    const struct answered_lookup answered = {&lookup, &getting->where.search,
                                             outcome_of(getting, status), &match, error};
    journal_note_lookup(getting->engine, &answered);
    job_reports_note_lookup(getting->engine, &answered,
                            status == STATUS_OK ? download_size(getting->download) : 0);
}

enum status engine_tool_get(struct engine *engine, const struct tool_key *key, struct tool_hit *hit,
                            struct error *error)
{
    struct getting getting = {.engine = engine, .outcome_if_failed = OUTCOME_DATABASE_FAILED};
    enum status status = tool_search_to_read(key, &getting.where, error);
    if (status != STATUS_OK)
        return status;

    status = open_hit(&getting, key, error);
    record(&getting, key, status, error);
    if (status != STATUS_OK) {
        if (getting.download)
            download_close(getting.download);
        return STATUS_ABSENT;
    }
    if (getting.entry.location.number != 0)
        accesses_record(engine, getting.entry.location.number, true);
    hit->download = getting.download;
    text_copy(hit->headers, sizeof hit->headers, getting.entry.headers);
    return STATUS_OK;
}

enum status engine_tool_delete(struct engine *engine, const struct tool_key *key,
                               struct error *error)
{
    struct tool_search where;
    struct tool_entry entry;
    struct victim victim;

    enum status status = tool_search_to_write(key, &where, error);
    if (status == STATUS_OK && is_bazel_blob_version(where.search.version))
        return fail(error, STATUS_DENIED, "a blob belongs to the whole repository");
    if (status == STATUS_OK)
        status = database_expect_up(engine, error);
    if (status == STATUS_OK)
        status = catalog_find_exact(engine->catalog, &where.search, &entry, NULL, error);
    if (status == STATUS_OK)
        status = catalog_find_victim(engine->catalog, entry.location.number, &victim, error);
    if (status != STATUS_OK)
        return status;
    return entries_remove(engine, &victim, 1, REMOVAL_DELETED_BY_JOB, &(struct progress){0}, error);
}
