#include "engine/save/whole_save.h"

#include "catalog/tool_entries.h"
#include "engine/admin/activity.h"
#include "engine/admin/job_reports.h"
#include "engine/input.h"
#include "engine/restore/matching.h"
#include "engine/save/small_payloads.h"
#include "engine/space/eviction.h"
#include "engine/space/free_space.h"
#include "engine/space/limits.h"
#include "engine/space/removal.h"

static enum status start_upload(struct whole_save *save, struct error *error)
{
    struct engine *engine = save->engine;
    if (engine->store_is_down)
        return fail(error, STATUS_UNAVAILABLE, "the last check of the store failed");
    enum status status =
        engine_reserve_for(engine, &save->reservation, &save->place, &save->upload, error);
    if (status != STATUS_OK)
        return status;
    save->has_upload = true;

    const struct block_target target = {
        .upload = save->upload, .kind = BLOCK_WHOLE, .size = save->reservation.size};
    status = engine_begin_block(engine, &target, &save->block, error);
    if (status == STATUS_OK)
        status = block_write(save->block, buffer_bytes(&save->gathered), error);
    buffer_free(&save->gathered);
    return status;
}

enum status whole_save_write(struct whole_save *save, struct bytes piece, struct error *error)
{
    if (save->size == 0)
        save->gathered.limit = SMALL_PAYLOAD_MAX_BYTES;
    save->size += (int64_t)piece.size;
    if (!save->block && small_payload_fits(save->engine, save->size) &&
        budgets_surely_keep(save->engine, save->size)) {
        buffer_append(&save->gathered, piece.data, piece.size);
        return STATUS_OK;
    }
    enum status status = save->block ? STATUS_OK : start_upload(save, error);
    return status == STATUS_OK ? block_write(save->block, piece, error) : status;
}

enum status whole_save_end(struct whole_save *save, struct error *error)
{
    if (save->gathered.size > 0)
        return STATUS_OK;
    enum status status = save->block ? STATUS_OK : start_upload(save, error);
    if (status != STATUS_OK)
        return status;
    status = block_commit(save->block, error);
    save->block = NULL;
    return status;
}

static enum status commit_to_database(struct whole_save *save, struct error *error)
{
    struct engine *engine = save->engine;
    const struct reservation *reservation = &save->reservation;
    const struct job *job = reservation->job;
    char client[NOTE_MAX_BYTES];
    char runner[NOTE_MAX_BYTES];
    struct small_entry entry = {
        .name = {job->repository, save->place.scope, reservation->version, reservation->key},
        .job = job,
        .client = header_as_note(reservation->client, client),
        .runner = header_as_note(reservation->runner, runner),
        .headers = save->place.headers,
        .history = save->history,
        .is_on_other_ref = save_is_on_other_ref(job, save->history),
        .bytes = buffer_bytes(&save->gathered),
    };

    enum status status = free_space_admit(engine, error);
    if (status != STATUS_OK)
        return status;
    status = catalog_save_small_entry(engine->catalog, &entry, error);
    if (!is_tool_version(reservation->version))
        matches_invalidate(engine, job->repository, reservation->version);
    if (status != STATUS_OK)
        return status;

    if (!is_tool_version(reservation->version))
        activity_add(engine, job->repository, TOTAL_SAVES, 1);
    activity_add(engine, job->repository, TOTAL_UPLOADED_BYTES, save->size);
    job_reports_note_save(engine, job, reservation->version, reservation->key, save->size);
    small_payload_count(engine, save->size);
    budget_note_save(engine, job->repository, save->size - entry.replaced_bytes,
                     entry.repository_bytes);
    return STATUS_OK;
}

enum status whole_save_commit(struct whole_save *save, struct error *error)
{
    if (!save->has_upload)
        return commit_to_database(save, error);
    const struct finalization finalization = {
        .job = save->reservation.job,
        .number = upload_number(save->upload),
        .size = save->size,
        .is_of_tool = is_tool_version(save->reservation.version),
        .history = save->history,
    };
    enum status status = engine_finalize(save->engine, &finalization, &(int64_t){0}, error);
    save->has_upload = status != STATUS_OK;
    return status;
}

void whole_save_close(struct whole_save *save)
{
    if (save->block)
        block_abort(save->block);
    if (save->has_upload)
        upload_abandon(save->engine, save->upload, STATUS_INVALID);
    buffer_free(&save->gathered);
    save->block = NULL;
    save->has_upload = false;
    save->size = 0;
}
