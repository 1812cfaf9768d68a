/* The background jobs. Each is a step that does a bounded amount of work, is safe when several
 * replicas run it, and can be called by a test or an operator. */
#pragma once

#include "engine/engine.h"

enum background_job {
    JOB_WATCH_DATABASE,
    JOB_WATCH_STORE,
    JOB_TEND_LEASES,
    JOB_FLUSH_ACCESSES,
    JOB_SYNC,
    JOB_MERGE,
    JOB_EXPIRE,
    JOB_EVICT,
    JOB_DROP_PARTS,
    JOB_REAP,
    JOB_KEEP_FLOOR,
    JOB_SWEEP_UPLOADS,
    JOB_SWEEP_LEASES,
    JOB_SWEEP_ORPHANS,
    JOB_TAKE_STOCK,
    JOB_WRITE_JOURNAL,
    JOB_TRIM_JOURNAL,
    JOB_COUNT,
};

/* Steps add to it. */
struct progress {
    int64_t items;
    int64_t bytes;
    bool more; /* another step would find work */
};

const char *background_job_name(enum background_job job);

/* How the job has fared on this replica. */
struct job_state {
    int64_t succeeded_at; /* 0 if never */
    bool is_failing;
    struct error problem;
};

struct job_state background_job_state(struct engine *engine, enum background_job job);

MUST_CHECK enum status engine_step(struct engine *engine, enum background_job job,
                                   struct progress *progress, struct error *error);
/* Steps until there is nothing more to do. */
MUST_CHECK enum status engine_run(struct engine *engine, enum background_job job,
                                  struct progress *progress, struct error *error);
