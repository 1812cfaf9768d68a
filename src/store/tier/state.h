/* What the local tier's own files share. */
#pragma once

#include "store/tier/tier.h"

#include <pthread.h>

struct tier {
    const struct runtime *runtime;
    struct tier_folder folder;
    int64_t limit_bytes;
    _Atomic int64_t spare_bytes;
    struct worker *maintenance;

    pthread_mutex_t lock;
    struct copy *listed;
    struct copy *idle;     /* least recently used first */
    struct copy *unsynced; /* complete and listed, oldest first */
    struct copy *doomed;
    int64_t capacity_bytes;
    int64_t kept_bytes;
    int64_t idle_bytes;
    int64_t pinned_count;   /* of copies, each of which holds a descriptor */
    int64_t unfilled_bytes; /* of those kept: copies that may take no room on the volume yet */
    int64_t scratch_bytes;
    int64_t memory_bytes;
    int64_t avoid_disk_until_ms;
};

/* Also removes the files of doomed copies, once it has let the lock go. */
void tier_unlock(struct tier *tier);

/* The rest need the lock. */

/* A listed copy, or NULL. */
struct copy *tier_find(const struct tier *tier, const struct object_key *of, int64_t chunk);
void tier_leave_unsynced(struct tier *tier, struct copy *copy);
/* Unlists a copy, which goes once it is not pinned. */
void tier_drop(struct tier *tier, struct copy *copy);
/* Drops idle copies until `room_bytes` more would fit, or none is left. */
void tier_trim(struct tier *tier, int64_t room_bytes);
