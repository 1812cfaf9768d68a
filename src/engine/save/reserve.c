/* Reserving a key: the start of an Upload. */
#include "engine/upload.h"

#include "base/buildkit.h"
#include "base/crypto.h"
#include "catalog/uploads.h"
#include "engine/input.h"
#include "engine/restore/accesses.h"
#include "engine/restore/validation.h"
#include "engine/space/free_space.h"
#include "engine/space/limits.h"
#include "engine/space/removal.h"
#include "engine/space/sweeps.h"

enum {
    /* Enough to get past a Merge that moved the bytes, and then past their loss. */
    RESERVE_ATTEMPTS = 3,
};

static enum status reserve_past_dangling(struct engine *engine, struct new_upload *upload,
                                         struct error *error)
{
    for (int attempt = 1;; attempt++) {
        enum status status = catalog_reserve(engine->catalog, upload, error);
        if (status != STATUS_EXISTS || upload->existing.number == 0)
            return status;

        /* An entry that cannot be checked counts as sound. But BuildKit, whose lookup has missed
         * its index, would go on to try every number of it against the store that is down. */
        struct error doubt;
        status = location_validate(engine, &upload->existing, &doubt);
        if (status == STATUS_UNAVAILABLE && is_buildkit_version(upload->name.version))
            return fail(error, status, "%s", doubt.message);
        if (attempt == RESERVE_ATTEMPTS || status != STATUS_ABSENT ||
            location_heal(engine, &upload->existing, &doubt) != STATUS_OK) {
            accesses_record(engine, upload->existing.number, false);
            return STATUS_EXISTS;
        }
    }
}

static enum status admit(struct engine *engine, const struct reservation *reservation,
                         struct error *error)
{
    enum status status = free_space_could_hold(engine, reservation->size, error);
    if (status == STATUS_OK && is_buildkit_version(reservation->version))
        status = budget_admit_beside_holds(engine, reservation->job->repository, error);
    return status == STATUS_OK ? free_space_admit(engine, error) : status;
}

enum status engine_reserve_for(struct engine *engine, const struct reservation *reservation,
                               const struct nameless_upload *nameless, struct location_id *upload,
                               struct error *error)
{
    char client[NOTE_MAX_BYTES];
    char runner[NOTE_MAX_BYTES];
    char host[NOTE_MAX_BYTES];
    struct new_upload reserved = {
        .name = {reservation->job->repository, NULL, reservation->version, reservation->key},
        .job = reservation->job,
        .client = header_as_note(reservation->client, client),
        .runner = header_as_note(reservation->runner, runner),
        .host = header_as_note(reservation->host, host),
        .tool_headers = nameless ? nameless->headers : NULL,
        .takeover_idle_ms = UPLOAD_TAKEOVER_MS,
    };

    enum status status = job_write_scope(reservation->job, &reserved.name.scope, error);
    if (status == STATUS_OK)
        status = key_check(reservation->key, error);
    if (nameless)
        reserved.name.scope = nameless->scope;
    else if (status == STATUS_OK)
        status = version_check(reservation->version, error);
    if (status == STATUS_OK)
        status = budget_admit(engine, reservation->job->repository, reservation->size, error);
    if (status != STATUS_OK)
        return status;

    /* BuildKit numbers its indexes, and relies on losing the race for a number. */
    reserved.may_replace =
        engine->settings->allow_overwrite && !is_buildkit_version(reservation->version);
    random_fill(&reserved.id, sizeof reserved.id);
    status = reserve_past_dangling(engine, &reserved, error);
    if (status != STATUS_OK)
        return status;
    if (reserved.took_over)
        folder_discard(engine, reserved.taken_over, NULL);

    /* Only now: on a full volume a duplicate is still a duplicate, which clients take calmly. */
    status = admit(engine, reservation, error);
    if (status != STATUS_OK)
        upload_abandon(engine, reserved.id, status);
    *upload = reserved.id;
    return status;
}

enum status engine_reserve(struct engine *engine, const struct reservation *reservation,
                           struct location_id *upload, struct error *error)
{
    return engine_reserve_for(engine, reservation, NULL, upload, error);
}
