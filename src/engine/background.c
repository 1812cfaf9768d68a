/* Each job has threads of its own, so a hung store or a long Merge delays no lease renewal. */
#include "engine/background.h"

#include "base/batch.h"
#include "base/memory.h"
#include "base/worker.h"
#include "engine/admin/journal.h"
#include "engine/health/database_health.h"
#include "engine/health/durability.h"
#include "engine/health/gauges.h"
#include "engine/health/marker.h"
#include "engine/restore/accesses.h"
#include "engine/restore/leases.h"
#include "engine/save/merge.h"
#include "engine/space/eviction.h"
#include "engine/space/free_space.h"
#include "engine/space/removal.h"
#include "engine/space/sweeps.h"

#include <pthread.h>
#include <stdlib.h>

#define REPEATED_FAILURE_LOG_MS MINUTE_MS

enum {
    BUCKET_DELETERS = 4,
    /* Well below VICTIM_BATCH, so that saves that wait for eviction cannot outrun it. */
    CALLERS_PER_STEP = 8,
};

enum staffing {
    ONE_THREAD,
    CLEANUP_THREAD, /* none with DISABLE_CLEANUP_JOBS */
    MERGE_THREADS,
    DELETER_THREADS, /* several where each delete is a round trip */
};

static const struct {
    const char *name;
    background_step *step;
    int64_t period_ms;
    enum staffing staffing;
} jobs[JOB_COUNT] = {
    [JOB_WATCH_DATABASE] = {"watch-database", database_watch, DATABASE_WATCH_MS, ONE_THREAD},
    [JOB_WATCH_STORE] = {"watch-store", store_watch, STORE_WATCH_MS, ONE_THREAD},
    [JOB_TEND_LEASES] = {"tend-leases", leases_tend, SECOND_MS, ONE_THREAD},
    [JOB_FLUSH_ACCESSES] = {"flush-accesses", accesses_flush_due, SECOND_MS, ONE_THREAD},
    [JOB_SYNC] = {"sync", payloads_sync, 5 * SECOND_MS, ONE_THREAD},
    [JOB_MERGE] = {"merge", merge_next, SECOND_MS, MERGE_THREADS},
    [JOB_EXPIRE] = {"expire", entries_expire, MINUTE_MS, CLEANUP_THREAD},
    [JOB_EVICT] = {"evict", entries_evict, 5 * SECOND_MS, ONE_THREAD},
    [JOB_DROP_PARTS] = {"drop-parts", parts_drop, SECOND_MS, DELETER_THREADS},
    [JOB_REAP] = {"reap", locations_reap, SECOND_MS, DELETER_THREADS},
    [JOB_KEEP_FLOOR] = {"keep-floor", floor_keep, 2 * SECOND_MS, ONE_THREAD},
    [JOB_SWEEP_UPLOADS] = {"sweep-uploads", uploads_sweep, MINUTE_MS, CLEANUP_THREAD},
    [JOB_SWEEP_LEASES] = {"sweep-leases", leases_sweep, MINUTE_MS, ONE_THREAD},
    [JOB_SWEEP_ORPHANS] = {"sweep-orphans", orphans_sweep, DAY_MS, CLEANUP_THREAD},
    [JOB_TAKE_STOCK] = {"take-stock", stock_take, 5 * SECOND_MS, ONE_THREAD},
    [JOB_WRITE_JOURNAL] = {"write-journal", journal_write, SECOND_MS, ONE_THREAD},
    [JOB_TRIM_JOURNAL] = {"trim-journal", journal_trim, MINUTE_MS, ONE_THREAD},
};

struct crew {
    struct engine *engine;
    enum background_job job;
    struct batch *turns; /* unlike a mutex, it lets no busy thread keep a request waiting */
    _Atomic int64_t failure_logged_at; /* 0 while it succeeds */
    pthread_mutex_t state_lock;
    struct job_state state;
    struct worker **workers;
    size_t worker_count;
};

struct background {
    struct crew crews[JOB_COUNT];
};

const char *background_job_name(enum background_job job)
{
    return jobs[job].name;
}

struct job_state background_job_state(struct engine *engine, enum background_job job)
{
    struct crew *crew = &engine->background->crews[job];
    pthread_mutex_lock(&crew->state_lock);
    struct job_state state = crew->state;
    pthread_mutex_unlock(&crew->state_lock);
    return state;
}

static void note_step(struct crew *crew, enum status status, const struct error *error)
{
    pthread_mutex_lock(&crew->state_lock);
    crew->state.is_failing = status != STATUS_OK;
    if (crew->state.is_failing)
        crew->state.problem = *error;
    else
        crew->state.succeeded_at = engine_now(crew->engine);
    pthread_mutex_unlock(&crew->state_lock);
}

struct turn {
    struct progress *progress;
    struct error *error;
    enum status status;
};

/* Callers that have queued together share a step, and the first of them counts its work. */
static void take_turns(void *context, void *const *turns, size_t count)
{
    struct crew *crew = context;
    struct turn *first = turns[0];
    first->status = jobs[crew->job].step(crew->engine, first->progress, first->error);
    note_step(crew, first->status, first->error);

    for (size_t index = 1; index < count; index++) {
        struct turn *turn = turns[index];
        turn->status = first->status;
        turn->progress->more = first->progress->more;
        if (first->status != STATUS_OK)
            *turn->error = *first->error;
    }
}

enum status engine_step(struct engine *engine, enum background_job job, struct progress *progress,
                        struct error *error)
{
    struct crew *crew = &engine->background->crews[job];
    struct turn turn = {progress, error, STATUS_OK};

    progress->more = false;
    if (jobs[job].staffing == ONE_THREAD || jobs[job].staffing == CLEANUP_THREAD)
        batch_submit(crew->turns, &turn);
    else
        take_turns(crew, (void *[]){&turn}, 1);
    return turn.status;
}

enum status engine_run(struct engine *engine, enum background_job job, struct progress *progress,
                       struct error *error)
{
    enum status status = STATUS_OK;
    do
        status = engine_step(engine, job, progress, error);
    while (status == STATUS_OK && progress->more && !engine->is_stopping);
    return status;
}

static bool work(void *context)
{
    struct crew *crew = context;
    struct log *log = crew->engine->runtime->log;
    const struct log_field job = LOG_TEXT("job", jobs[crew->job].name);
    struct progress progress = {0};
    struct error error;

    if (engine_step(crew->engine, crew->job, &progress, &error) == STATUS_OK) {
        if (atomic_exchange(&crew->failure_logged_at, 0) != 0)
            log_event(log, LOG_INFO, "background job recovered", job);
        return progress.more;
    }
    int64_t now = engine_now(crew->engine);
    if (now - crew->failure_logged_at >= REPEATED_FAILURE_LOG_MS) {
        crew->failure_logged_at = now;
        log_event(log, LOG_ERROR, "background job failed", job, LOG_TEXT("error", error.message));
    }
    return false;
}

static size_t thread_count(const struct engine *engine, enum staffing staffing)
{
    switch (staffing) {
    case CLEANUP_THREAD:
        return engine->settings->disable_cleanup_jobs ? 0 : 1;
    case MERGE_THREADS:
        return (size_t)engine->settings->max_concurrent_merges;
    case DELETER_THREADS:
        return engine->store->type->checks_are_cheap ? 1 : BUCKET_DELETERS;
    default:
        return 1;
    }
}

struct background *background_open(struct engine *engine)
{
    struct background *background = allocate(sizeof *background);
    for (enum background_job job = 0; job < JOB_COUNT; job++) {
        struct crew *crew = &background->crews[job];
        crew->engine = engine;
        crew->job = job;
        crew->turns = batch_open(take_turns, crew, CALLERS_PER_STEP, 1);
        pthread_mutex_init(&crew->state_lock, NULL);
    }
    return background;
}

void engine_start(struct engine *engine)
{
    for (enum background_job job = 0; job < JOB_COUNT; job++) {
        struct crew *crew = &engine->background->crews[job];
        crew->worker_count = thread_count(engine, jobs[job].staffing);
        crew->workers = reallocate(NULL, crew->worker_count, sizeof(struct worker *));
        for (size_t index = 0; index < crew->worker_count; index++)
            crew->workers[index] = worker_start(jobs[job].name, work, crew, jobs[job].period_ms);
    }
}

void background_wake(struct engine *engine, enum background_job job)
{
    const struct crew *crew = &engine->background->crews[job];
    if (crew->worker_count > 0)
        worker_wake(crew->workers[0]);
}

void background_stop(struct background *background)
{
    /* In reverse, so that leases are renewed for as long as any job holds one. */
    for (size_t job = JOB_COUNT; job-- > 0;) {
        struct crew *crew = &background->crews[job];
        while (crew->worker_count > 0)
            worker_stop(crew->workers[--crew->worker_count]);
    }
}

void background_close(struct background *background)
{
    for (enum background_job job = 0; job < JOB_COUNT; job++) {
        free(background->crews[job].workers);
        batch_close(background->crews[job].turns);
        pthread_mutex_destroy(&background->crews[job].state_lock);
    }
    free(background);
}
