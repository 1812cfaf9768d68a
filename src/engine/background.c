/* The table of background tasks, and their threads. Each task has threads of its own, so a hung
 * store or a long Merge delays no lease renewal.
 *
 * Requests may run a step too. Most tasks run one step at a time, so callers queue for a turn, and
 * those who queued together share one step. */
#include "engine/background.h"

#include "base/batch.h"
#include "base/memory.h"
#include "base/worker.h"
#include "engine/access/names.h"
#include "engine/admin/job_reports.h"
#include "engine/admin/journal.h"
#include "engine/health/database_health.h"
#include "engine/health/durability.h"
#include "engine/health/gauges.h"
#include "engine/health/marker.h"
#include "engine/health/verify.h"
#include "engine/restore/accesses.h"
#include "engine/restore/leases.h"
#include "engine/rules/retention.h"
#include "engine/rules/rules_file.h"
#include "engine/save/merge.h"
#include "engine/space/dead_entries.h"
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

enum threads {
    ONE_THREAD,
    CLEANUP_THREAD, /* none with DISABLE_CLEANUP_JOBS */
    MERGE_THREADS,
    DELETER_THREADS, /* several where each delete is a round trip */
};

static const struct {
    const char *name;
    background_step *step;
    int64_t period_ms;
    enum threads threads;
} tasks[TASK_COUNT] = {
    [TASK_CHECK_DATABASE] = {"watch-database", database_health_check, DATABASE_CHECK_MS,
                             ONE_THREAD},
    [TASK_CHECK_STORE] = {"watch-store", store_health_check, STORE_CHECK_MS, ONE_THREAD},
    [TASK_RENEW_LEASES] = {"tend-leases", leases_renew, SECOND_MS, ONE_THREAD},
    [TASK_FLUSH_ACCESSES] = {"flush-accesses", accesses_flush_due, SECOND_MS, ONE_THREAD},
    [TASK_SYNC] = {"sync", payloads_sync, 5 * SECOND_MS, ONE_THREAD},
    [TASK_MERGE] = {"merge", merge_next, SECOND_MS, MERGE_THREADS},
    [TASK_MARK_DEAD] = {"mark-dead", dead_entries_mark, SECOND_MS, ONE_THREAD},
    [TASK_EXPIRE] = {"expire", entries_expire, MINUTE_MS, CLEANUP_THREAD},
    [TASK_EVICT] = {"evict", entries_evict, 5 * SECOND_MS, ONE_THREAD},
    [TASK_DROP_PARTS] = {"drop-parts", parts_drop, SECOND_MS, DELETER_THREADS},
    [TASK_REAP] = {"reap", locations_reap, SECOND_MS, DELETER_THREADS},
    [TASK_KEEP_FREE_SPACE] = {"keep-floor", free_space_keep, 2 * SECOND_MS, ONE_THREAD},
    [TASK_SWEEP_UPLOADS] = {"sweep-uploads", uploads_sweep, MINUTE_MS, CLEANUP_THREAD},
    [TASK_SWEEP_LEASES] = {"sweep-leases", leases_sweep, MINUTE_MS, ONE_THREAD},
    [TASK_SWEEP_ORPHANS] = {"sweep-orphans", orphans_sweep, DAY_MS, CLEANUP_THREAD},
    [TASK_UPDATE_GAUGES] = {"take-stock", gauges_update, 5 * SECOND_MS, ONE_THREAD},
    [TASK_WRITE_JOURNAL] = {"write-journal", journal_write, SECOND_MS, ONE_THREAD},
    [TASK_TRIM_JOURNAL] = {"trim-journal", journal_trim, MINUTE_MS, ONE_THREAD},
    [TASK_WRITE_JOB_REPORTS] = {"write-job-reports", job_reports_write, JOB_REPORTS_WRITE_MS,
                                ONE_THREAD},
    [TASK_VERIFY] = {"verify", payloads_verify, VERIFY_STEP_MS, CLEANUP_THREAD},
    [TASK_WATCH_RULES] = {"watch-rules", rules_watch, SECOND_MS, ONE_THREAD},
    [TASK_APPLY_RETENTION] = {"retention", retention_apply, SECOND_MS, CLEANUP_THREAD},
    [TASK_RESOLVE_NAMES] = {"resolve-names", names_resolve, SECOND_MS, ONE_THREAD},
    [TASK_NAME_CALLERS] = {"name-repositories", callers_name, 2 * SECOND_MS, ONE_THREAD},
};

struct task_runner {
    struct engine *engine;
    enum background_task task;
    struct batch *turns;               /* served in order, so a busy task cannot starve a request */
    _Atomic int64_t failure_logged_at; /* 0 while it succeeds */
    pthread_mutex_t state_lock;
    struct task_state state;
    struct worker **workers;
    size_t worker_count;
};

struct background {
    struct task_runner runners[TASK_COUNT];
};

const char *background_task_name(enum background_task task)
{
    return tasks[task].name;
}

struct task_state background_task_state(struct engine *engine, enum background_task task)
{
    struct task_runner *runner = &engine->background->runners[task];
    pthread_mutex_lock(&runner->state_lock);
    struct task_state state = runner->state;
    pthread_mutex_unlock(&runner->state_lock);
    return state;
}

static void note_step(struct task_runner *runner, enum status status, const struct error *error)
{
    pthread_mutex_lock(&runner->state_lock);
    runner->state.is_failing = status != STATUS_OK;
    if (runner->state.is_failing)
        runner->state.problem = *error;
    else
        runner->state.succeeded_at = engine_now(runner->engine);
    pthread_mutex_unlock(&runner->state_lock);
}

struct turn {
    struct progress *progress;
    struct error *error;
    enum status status;
};

/* Callers that have queued together share a step, and the first of them counts its work. */
static void take_turns(void *context, void *const *turns, size_t count)
{
    struct task_runner *runner = context;
    struct turn *first = turns[0];
    first->status = tasks[runner->task].step(runner->engine, first->progress, first->error);
    note_step(runner, first->status, first->error);

    for (size_t index = 1; index < count; index++) {
        struct turn *turn = turns[index];
        turn->status = first->status;
        turn->progress->more = first->progress->more;
        if (first->status != STATUS_OK)
            *turn->error = *first->error;
    }
}

enum status engine_step(struct engine *engine, enum background_task task, struct progress *progress,
                        struct error *error)
{
    struct task_runner *runner = &engine->background->runners[task];
    struct turn turn = {progress, error, STATUS_OK};

    progress->more = false;
    if (tasks[task].threads == ONE_THREAD || tasks[task].threads == CLEANUP_THREAD)
        batch_submit(runner->turns, &turn);
    else
        take_turns(runner, (void *[]){&turn}, 1);
    return turn.status;
}

enum status engine_run(struct engine *engine, enum background_task task, struct progress *progress,
                       struct error *error)
{
    enum status status = STATUS_OK;
    do
        status = engine_step(engine, task, progress, error);
    while (status == STATUS_OK && progress->more && !engine->is_stopping);
    return status;
}

static bool work(void *context)
{
    struct task_runner *runner = context;
    struct log *log = runner->engine->runtime->log;
    const struct log_field task = LOG_TEXT("task", tasks[runner->task].name);
    struct progress progress = {0};
    struct error error;

    if (engine_step(runner->engine, runner->task, &progress, &error) == STATUS_OK) {
        if (atomic_exchange(&runner->failure_logged_at, 0) != 0)
            log_event(log, LOG_INFO, "background task recovered", task);
        return progress.more;
    }
    int64_t now = engine_now(runner->engine);
    if (now - runner->failure_logged_at >= REPEATED_FAILURE_LOG_MS) {
        runner->failure_logged_at = now;
        log_event(log, LOG_ERROR, "background task failed", task, LOG_TEXT("error", error.message));
    }
    return false;
}

static size_t thread_count(const struct engine *engine, enum threads threads)
{
    switch (threads) {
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
    for (enum background_task task = 0; task < TASK_COUNT; task++) {
        struct task_runner *runner = &background->runners[task];
        runner->engine = engine;
        runner->task = task;
        runner->turns = batch_open(take_turns, runner, CALLERS_PER_STEP, 1);
        pthread_mutex_init(&runner->state_lock, NULL);
    }
    return background;
}

void engine_start(struct engine *engine)
{
    for (enum background_task task = 0; task < TASK_COUNT; task++) {
        struct task_runner *runner = &engine->background->runners[task];
        runner->worker_count = thread_count(engine, tasks[task].threads);
        runner->workers = reallocate(NULL, runner->worker_count, sizeof(struct worker *));
        for (size_t index = 0; index < runner->worker_count; index++)
            runner->workers[index] =
                worker_start(tasks[task].name, work, runner, tasks[task].period_ms);
    }
}

void background_wake(struct engine *engine, enum background_task task)
{
    const struct task_runner *runner = &engine->background->runners[task];
    if (runner->worker_count > 0)
        worker_wake(runner->workers[0]);
}

void background_stop(struct background *background)
{
    /* In reverse, so that leases are renewed for as long as any task holds one. */
    for (size_t task = TASK_COUNT; task-- > 0;) {
        struct task_runner *runner = &background->runners[task];
        while (runner->worker_count > 0)
            worker_stop(runner->workers[--runner->worker_count]);
    }
}

void background_close(struct background *background)
{
    for (enum background_task task = 0; task < TASK_COUNT; task++) {
        free(background->runners[task].workers);
        batch_close(background->runners[task].turns);
        pthread_mutex_destroy(&background->runners[task].state_lock);
    }
    free(background);
}
