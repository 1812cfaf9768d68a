/* Makes the calls of a real catalog and a real store fail on request. */
#pragma once

#include "catalog/driver/sql.h"
#include "store/store.h"

enum fault_kind {
    FAULT_REFUSED,     /* one call does nothing, and fails */
    FAULT_ANSWER_LOST, /* one call has its effect, and fails all the same */
    FAULT_DEATH,       /* that call and every later one do nothing, as if the process had died */
    FAULT_RUN_TWICE,   /* the database commits one piece of work, and the driver runs it again */
    FAULT_ROLLED_BACK, /* the driver rolls one piece of work back, and runs it again */
    FAULT_KIND_COUNT,
};

struct faults {
    bool database_is_down;
    bool store_is_down;

    /* Which call from now fails, counting from 1; 0 is none. */
    int countdown;
    enum fault_kind kind;
    bool fired;

    /* If the capacity is set, the store reports this volume, less what it holds. */
    struct store_space volume;
    /* Runs once, when a join first asks whether it may go on. */
    void (*during_join)(void *context);
    /* With FAULT_RUN_TWICE, these let another request in before the work, and between its runs. */
    void (*before_runs)(void *context);
    void (*between_runs)(void *context);
    void *context;

    struct driver_type driver_type;
    const struct driver_type *real_driver_type;
    struct store store;
    struct store_type store_type;
    struct store *real_store;
};

/* Returns the store to use in place of `store`. The caller still closes the real one. */
struct store *faults_insert(struct faults *faults, struct catalog *catalog, struct store *store);

/* Until this is called the store offers no shared Parts, as a bucket offers none. */
void faults_allow_sharing(struct faults *faults);

void faults_arm(struct faults *faults, int call, enum fault_kind kind);
/* Returns whether the armed fault had fired. */
bool faults_clear(struct faults *faults);

/* The bytes of all objects in the store. */
int64_t stored_bytes(struct store *store);
