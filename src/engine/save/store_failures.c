#include "engine/save/store_failures.h"

#include "catalog/uploads.h"

enum status note_store_write(struct engine *engine, struct location_id upload, enum status status)
{
    if (status != STATUS_UNAVAILABLE)
        return status;
    if (!atomic_exchange(&engine->store_failed_write, true))
        background_wake(engine, TASK_CHECK_STORE);

    struct error error;
    if (catalog_note_store_failure(engine->catalog, upload, &error) != STATUS_OK)
        log_event(engine->runtime->log, LOG_DEBUG, "a failed write is not on record",
                  LOG_TEXT("error", error.message));
    return status;
}
