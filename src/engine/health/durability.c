#include "engine/health/durability.h"

#include "base/files.h"
#include "catalog/installation.h"
#include "engine/space/removal.h"
#include "engine/space/sweeps.h"

static enum status drop_unsynced(struct engine *engine, int64_t synced_through, struct error *error)
{
    struct progress entries = {0};
    struct progress uploads = {0};
    struct victims victims;
    enum status status = STATUS_OK;

    do {
        status = catalog_committed_after(engine->catalog, synced_through, &victims, error);
        if (status == STATUS_OK)
            status = entries_remove(engine, victims.items, victims.count, REMOVAL_UNSYNCED,
                                    &entries, error);
    } while (status == STATUS_OK && victims.count > 0);

    /* All of them, even if the clock has gone back. */
    for (uploads.more = true; status == STATUS_OK && uploads.more;)
        status = uploads_drop_idle(engine, -engine_now(engine), &uploads, error);

    if (entries.items > 0)
        log_event(engine->runtime->log, LOG_WARNING,
                  "dropped entries that were not yet on disk when the machine went down",
                  LOG_NUMBER("entries", entries.items), LOG_NUMBER("bytes", entries.bytes));
    return status;
}

enum status payloads_recover(struct engine *engine, struct error *error)
{
    if (!store_needs_sync(engine->store))
        return STATUS_OK;

    struct sync_state state;
    struct buffer boot_id = buffer_with_limit(sizeof state.boot_id - 1);
    enum status status = file_read("/proc/sys/kernel/random/boot_id", &boot_id, error);
    if (status == STATUS_OK)
        status = catalog_read_sync_state(engine->catalog, &state, error);
    if (status == STATUS_OK && strcmp(buffer_text(&boot_id), state.boot_id) != 0) {
        status = drop_unsynced(engine, state.synced_through, error);
        if (status == STATUS_OK)
            status = catalog_mark_synced(engine->catalog, buffer_text(&boot_id),
                                         state.synced_through, error);
    }
    buffer_free(&boot_id);
    return status;
}

enum status payloads_sync(struct engine *engine, struct progress *progress, struct error *error)
{
    if (!store_needs_sync(engine->store))
        return STATUS_OK;

    /* Read first: the sync covers only the payloads that were whole before it began. */
    struct sync_state state;
    enum status status = catalog_read_sync_state(engine->catalog, &state, error);
    if (status != STATUS_OK || state.newest_location <= state.synced_through)
        return status;
    status = store_sync(engine->store, error);
    if (status == STATUS_OK)
        status = catalog_mark_synced(engine->catalog, state.boot_id, state.newest_location, error);
    if (status == STATUS_OK)
        progress->items += state.newest_location - state.synced_through;
    return status;
}
