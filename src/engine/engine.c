#include "engine/engine.h"

#include "base/memory.h"
#include "engine/access/names.h"
#include "engine/admin/activity.h"
#include "engine/admin/job_reports.h"
#include "engine/admin/journal.h"
#include "engine/health/database_health.h"
#include "engine/health/durability.h"
#include "engine/health/marker.h"
#include "engine/restore/accesses.h"
#include "engine/restore/leases.h"
#include "engine/rules/owners.h"
#include "engine/rules/retention.h"
#include "engine/rules/rules_file.h"
#include "engine/save/shared_parts.h"
#include "engine/space/dead_entries.h"
#include "engine/space/free_space.h"

#include <stdlib.h>

static void engine_free(struct engine *engine)
{
    background_close(engine->background);
    retention_close(engine->retention);
    rules_file_close(engine->rules_file);
    owners_close(engine->owners);
    names_close(engine->names);
    job_reports_close(engine->job_reports);
    journal_close(engine->journal);
    activity_close(engine->activity);
    free_space_close(engine->free_space);
    shared_parts_close(engine->shared_parts);
    leases_close(engine->leases);
    restores_close(engine->restores);
    accesses_close(engine->accesses);
    eviction_order_restart(&engine->eviction_order);
    free(engine);
}

static enum status prepare(struct engine *engine, struct error *error)
{
    enum status status = marker_claim(engine, engine->settings->storage_adopt, error);
    if (status == STATUS_OK)
        status = rules_start(engine, error);
    if (status == STATUS_OK)
        status = free_space_measure(engine, error);
    if (status == STATUS_OK)
        status = payloads_recover(engine, error);
    if (status == STATUS_OK)
        status = database_detect_past_outage(engine, error);
    if (status == STATUS_OK)
        status = engine_step(engine, TASK_CHECK_DATABASE, &(struct progress){0}, error);
    return status;
}

enum status engine_open(const struct runtime *runtime, struct catalog *catalog, struct store *store,
                        struct cache *cache, struct engine **engine, struct error *error)
{
    struct engine *opened = allocate(sizeof *opened);
    opened->runtime = runtime;
    opened->settings = runtime->settings;
    opened->catalog = catalog;
    opened->store = store;
    opened->cache = cache;
    opened->accesses = accesses_open();
    opened->restores = restores_open();
    opened->leases = leases_open();
    opened->shared_parts = shared_parts_open();
    opened->free_space = free_space_open(runtime->clock);
    opened->journal = journal_open();
    opened->job_reports = job_reports_open();
    opened->activity = activity_open();
    opened->names = names_open(runtime);
    opened->owners = owners_open();
    opened->rules_file = rules_file_open();
    opened->retention = retention_open();
    opened->background = background_open(opened);
    opened->eviction_target = -1;
    opened->ages_asked_at = clock_steady(runtime->clock);

    enum status status = prepare(opened, error);
    if (status != STATUS_OK) {
        engine_free(opened);
        return status;
    }
    *engine = opened;
    return STATUS_OK;
}

void engine_close(struct engine *engine)
{
    static const enum background_task last_steps[] = {TASK_FLUSH_ACCESSES, TASK_MARK_DEAD,
                                                      TASK_RENEW_LEASES,   TASK_SYNC,
                                                      TASK_WRITE_JOURNAL,  TASK_WRITE_JOB_REPORTS};
    if (!engine)
        return;

    engine->is_stopping = true;
    background_stop(engine->background);
    for (size_t index = 0; index < COUNT_OF(last_steps); index++) {
        struct error error;
        if (engine_step(engine, last_steps[index], &(struct progress){0}, &error) != STATUS_OK)
            log_event(engine->runtime->log, LOG_WARNING,
                      "a background task could not finish at shutdown",
                      LOG_TEXT("task", background_task_name(last_steps[index])),
                      LOG_TEXT("error", error.message));
    }
    engine_free(engine);
}
