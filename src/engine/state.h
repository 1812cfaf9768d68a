/* What the engine's own files share. Each module keeps its private state behind a pointer. */
#pragma once

#include "catalog/removal.h"
#include "engine/background.h"
#include "engine/space/eviction_order.h"

struct engine {
    const struct runtime *runtime;
    const struct settings *settings;
    struct catalog *catalog;
    struct store *store;
    struct cache *cache;

    struct accesses *accesses;
    struct restores *restores;
    struct leases *leases;
    struct shared_parts *shared_parts;
    struct free_space *free_space;
    struct journal *journal;
    struct job_reports *job_reports;
    struct activity *activity;
    struct names *names;
    struct owners *owners;
    struct rules_file *rules_file;
    struct retention *retention;
    struct background *background;

    /* Each belongs to its task, of which one step runs at a time. */
    struct eviction_order eviction_order;
    int64_t eviction_target; /* negative between passes */
    struct recency_walk expiry_walk;
    int64_t database_seen_at; /* by clock_steady */
    int64_t disagreements;    /* store checks in a row that found a replica with another store */
    char published_key[SECRET_TEXT_BYTES]; /* in management.key, or empty if there is no file */
    bool key_file_is_stale;                /* that key could not be written */

    _Atomic int64_t usage_bytes;  /* as last read from the database, plus the changes made here */
    _Atomic int64_t budget_bytes; /* the Storage Budget, or 0 for none */
    _Atomic int64_t small_payload_room;     /* how many more bytes the database may take */
    _Atomic int64_t wanting_checksums[256]; /* locations' numbers, each in the slot that it picks */
    _Atomic int64_t token_epoch;
    _Atomic int64_t ages_asked_at; /* by clock_steady */
    _Atomic int64_t deletes_paused_until;
    _Atomic int waiting_cleanups; /* while an operator waits, sweeps do not rest */
    _Atomic bool database_is_down;
    _Atomic bool store_is_down;
    _Atomic bool store_failed_write; /* and has not taken a trial one since */
    _Atomic bool is_stopping;
};

static inline int64_t engine_now(const struct engine *engine)
{
    return clock_now(engine->runtime->clock);
}

/* False while the database or the store is down, and for a moment after the database returns. */
static inline bool engine_may_delete(const struct engine *engine)
{
    return !engine->database_is_down && engine_now(engine) >= engine->deletes_paused_until &&
           !engine->store_is_down;
}

/* Returns the new usage. */
static inline int64_t usage_adjust(struct engine *engine, int64_t bytes)
{
    metric_add(engine->runtime->metrics, METRIC_STORAGE_BYTES, bytes);
    return atomic_fetch_add(&engine->usage_bytes, bytes) + bytes;
}

typedef enum status background_step(struct engine *engine, struct progress *progress,
                                    struct error *error);

struct background *background_open(struct engine *engine);
/* Waits for the steps that are running. */
void background_stop(struct background *background);
void background_close(struct background *background);
/* For requests only: a task that woke another would race with its start and its stop. */
void background_wake(struct engine *engine, enum background_task task);
