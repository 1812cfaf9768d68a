/* Finalizing: freezing an Upload's blocks as a payload. No byte is read or moved, but for a small
 * first block that was not the whole payload after all, and for ranges that partly overlap. */
#include "engine/upload.h"

#include "base/tools.h"
#include "catalog/finalize.h"
#include "engine/admin/activity.h"
#include "engine/admin/job_reports.h"
#include "engine/input.h"
#include "engine/restore/matching.h"
#include "engine/save/assembly.h"
#include "engine/save/cut_runs.h"
#include "engine/save/merge.h"
#include "engine/save/shared_parts.h"
#include "engine/save/small_payloads.h"
#include "engine/save/store_failures.h"
#include "engine/space/eviction.h"
#include "engine/space/limits.h"
#include "engine/space/removal.h"

#include <inttypes.h>

enum {
    /* An Upload's number is the start of its id, so that it needs no index of its own. */
    NUMBER_BYTES = 6,
    FINALIZE_ATTEMPTS = 5,
};

int64_t upload_number(struct location_id upload)
{
    int64_t number = 0;
    for (size_t index = 0; index < NUMBER_BYTES; index++)
        number = number << 8 | upload.bytes[index];
    return number + 1;
}

static enum status select_by_number(int64_t number, struct upload_selector *selector,
                                    struct error *error)
{
    if (number < 1 || number > INT64_C(1) << 8 * NUMBER_BYTES)
        return fail(error, STATUS_ABSENT, UPLOAD_IS_GONE);
    memset(&selector->greatest_id, UINT8_MAX, sizeof selector->greatest_id);
    for (size_t index = 0; index < NUMBER_BYTES; index++)
        selector->least_id.bytes[index] = selector->greatest_id.bytes[index] =
            (uint8_t)((number - 1) >> 8 * (NUMBER_BYTES - 1 - index));
    return STATUS_OK;
}

/* A job must not reach its own put through the Actions cache, where no hash is checked. */
static enum status check_saver(const struct upload *upload, bool is_tool, struct error *error)
{
    if (is_tool_version(upload->version) != is_tool)
        return fail(error, STATUS_DENIED, "this upload is a build tool's");
    return STATUS_OK;
}

enum status engine_find_upload(struct engine *engine, const struct job *job, int64_t number,
                               struct location_id *upload, struct error *error)
{
    struct upload_selector selector = {.job = job};
    struct upload found;
    const char *scope = NULL;

    enum status status = job_write_scope(job, &scope, error);
    if (status == STATUS_OK)
        status = select_by_number(number, &selector, error);
    if (status == STATUS_OK)
        status = catalog_find_upload(engine->catalog, &selector, NULL, &found, NULL, error);
    if (status == STATUS_OK)
        status = check_saver(&found, false, error);
    if (status == STATUS_OK)
        *upload = found.id;
    return status;
}

static enum status check_size(int64_t declared, int64_t actual, struct error *error)
{
    if (declared == actual)
        return STATUS_OK;
    return fail(error, STATUS_INVALID,
                "wrong size: %" PRId64 " bytes were declared, and the upload has %" PRId64,
                declared, actual);
}

/* The object that is the whole payload, which is then never copied. */
static int64_t lone_object(const struct upload *upload, const struct payload *payload)
{
    if (payload->extent_count == 0)
        return MERGED_OBJECT;
    const struct extent *first = &payload->extents[0];
    if (payload->extent_count > 1 || first->length != first->object.size)
        return UNMERGED;
    /* Unused blocks may lie in the shared Part, and only a Merge gets rid of them. */
    bool has_unused_blocks = upload->stored_bytes != payload->size;
    bool is_own_part = first->object.name != SHARED_PART && !is_in_database(first->object.name);
    return is_own_part || !has_unused_blocks ? first->object.name : UNMERGED;
}

static bool has_parts_to_drop(const struct engine *engine, const struct new_entry *entry)
{
    if (entry->object == UNMERGED || entry->upload->stored_bytes != entry->payload->size)
        return true;
    /* A block that replaced another leaves the shared Part behind. */
    return store_can_share_parts(engine->store) && entry->object > MERGED_OBJECT &&
           entry->object != SHARED_PART;
}

static enum status check_payload(struct engine *engine, const struct new_entry *entry,
                                 struct buffer *extents, struct error *error)
{
    const struct payload *payload = entry->payload;
    enum status status = budget_admit(engine, entry->repository, payload->size, error);
    if (status == STATUS_OK && !is_in_database(entry->object)) {
        status = small_block_move(engine, payload->location, extents, error);
        if (status == STATUS_OK)
            status = note_store_write(engine, payload->location,
                                      store_confirm(engine->store, payload, error));
        if (status == STATUS_OK && entry->upload->stored_bytes != payload->size)
            status = cut_runs_replace(engine, payload, error);
    }
    if (status == STATUS_TOO_LARGE || status == STATUS_ABSENT || status == STATUS_DAMAGED)
        upload_abandon(engine, payload->location, status);
    return status;
}

static enum status commit(struct engine *engine, const struct finalization *finalization,
                          const struct upload *upload, struct buffer *extents, int64_t *entry,
                          struct error *error)
{
    struct payload payload = {.location = upload->id,
                              .extents = (const struct extent *)extents->data,
                              .extent_count = extents->size / sizeof(struct extent)};
    payload.size = payload_measure(&payload);
    struct new_entry saved = {
        .upload = upload,
        .repository = finalization->job->repository,
        .payload = &payload,
        .object = lone_object(upload, &payload),
        .merge_delay_ms = MERGE_DELAY_MS,
        .is_on_other_ref = save_is_on_other_ref(finalization->job, finalization->history),
        .history = finalization->history,
    };
    saved.has_parts_to_drop = has_parts_to_drop(engine, &saved);

    enum status status = check_size(finalization->size, payload.size, error);
    if (status == STATUS_OK)
        status = check_payload(engine, &saved, extents, error);
    if (status != STATUS_OK)
        return status;

    status = budget_finalize(engine, &saved, error);
    if (status == STATUS_TOO_LARGE)
        upload_abandon(engine, upload->id, status);
    matches_invalidate(engine, saved.repository, upload->version);
    if (status != STATUS_OK)
        return status;

    shared_part_forget(engine, upload->id);
    if (!finalization->is_of_tool)
        activity_add(engine, saved.repository, TOTAL_SAVES, 1);
    job_reports_note_save(engine, finalization->job, upload->version, finalization->key,
                          payload.size);
    budget_note_save(engine, saved.repository, payload.size, saved.repository_bytes);
    *entry = saved.number;
    return STATUS_OK;
}

static enum status answer_repeat(struct engine *engine, const struct finalization *finalization,
                                 const struct upload_selector *selector, int64_t *entry,
                                 struct error *error)
{
    struct finalized finalized;
    enum status status = catalog_find_finalized(engine->catalog, selector, &finalized, error);
    if (status != STATUS_OK)
        return status;
    /* The first finalize may not have got this far yet. */
    matches_invalidate(engine, finalization->job->repository, finalized.version);
    *entry = finalized.location.number;
    return check_size(finalization->size, finalized.location.size, error);
}

static void abandon_selected(struct engine *engine, const struct upload_selector *selector)
{
    struct upload upload;
    struct error error;
    if (catalog_find_upload(engine->catalog, selector, NULL, &upload, NULL, &error) == STATUS_OK)
        upload_abandon(engine, upload.id, STATUS_INVALID);
}

static enum status finalize_selected(struct engine *engine, const struct finalization *finalization,
                                     const struct upload_selector *selector, int64_t *entry,
                                     struct error *error)
{
    struct buffer extents = buffer_with_limit(SIZE_MAX);
    struct upload upload;

    enum status status = STATUS_CONFLICT;
    for (int attempt = 0; attempt < FINALIZE_ATTEMPTS && status == STATUS_CONFLICT; attempt++) {
        status = catalog_find_upload(engine->catalog, selector, assemble_by_position, &upload,
                                     &extents, error);
        if (status == STATUS_OK)
            status = check_saver(&upload, finalization->is_of_tool, error);
        if (status == STATUS_OK)
            status = commit(engine, finalization, &upload, &extents, entry, error);
        else if (status == STATUS_ABSENT)
            status = answer_repeat(engine, finalization, selector, entry, error);
    }
    buffer_free(&extents);
    if (status == STATUS_INVALID && finalization->is_droppable)
        abandon_selected(engine, selector);
    return status;
}

enum status engine_finalize(struct engine *engine, const struct finalization *finalization,
                            int64_t *entry, struct error *error)
{
    const struct job *job = finalization->job;
    struct entry_name name = {job->repository, NULL, finalization->version, finalization->key};
    struct upload_selector selector = {.job = job, .name = name.key ? &name : NULL};

    enum status status = job_write_scope(job, &name.scope, error);
    if (status == STATUS_OK)
        status = name.key ? key_check(name.key, error)
                          : select_by_number(finalization->number, &selector, error);
    if (status == STATUS_OK && name.key)
        status = version_check(name.version, error);
    if (status == STATUS_OK)
        status = finalize_selected(engine, finalization, &selector, entry, error);
    return status;
}
