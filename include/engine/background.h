/* The background tasks. Each is a step that does a bounded amount of work, is safe when several
 * replicas run it, and can be called by a test or an operator. */
#pragma once

#include "engine/engine.h"

enum background_task {
    TASK_CHECK_DATABASE,
    TASK_CHECK_STORE,
    TASK_RENEW_LEASES,
    TASK_FLUSH_ACCESSES,
    TASK_SYNC,
    TASK_MERGE,
    TASK_MARK_DEAD,
    TASK_EXPIRE,
    TASK_EVICT,
    TASK_DROP_PARTS,
    TASK_REAP,
    TASK_KEEP_FREE_SPACE,
    TASK_SWEEP_UPLOADS,
    TASK_SWEEP_LEASES,
    TASK_SWEEP_ORPHANS,
    TASK_UPDATE_GAUGES,
    TASK_WRITE_JOURNAL,
    TASK_TRIM_JOURNAL,
    TASK_WRITE_JOB_REPORTS,
    TASK_RESOLVE_NAMES,
    TASK_NAME_CALLERS,
    TASK_VERIFY,
    TASK_WATCH_RULES,
    TASK_APPLY_RETENTION,
    TASK_COUNT,
};

/* Steps add to it. */
struct progress {
    int64_t items;
    int64_t bytes;
    bool more; /* another step would find work */
};

const char *background_task_name(enum background_task task);

/* How the task has fared on this replica. */
struct task_state {
    int64_t succeeded_at; /* 0 if never */
    bool is_failing;
    struct error problem;
};

struct task_state background_task_state(struct engine *engine, enum background_task task);

MUST_CHECK enum status engine_step(struct engine *engine, enum background_task task,
                                   struct progress *progress, struct error *error);
/* Steps until there is nothing more to do. */
MUST_CHECK enum status engine_run(struct engine *engine, enum background_task task,
                                  struct progress *progress, struct error *error);
