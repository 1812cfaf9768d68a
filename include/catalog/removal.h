/* Removing Cache Entries. Their locations stay until catalog_reap takes them. */
#pragma once

#include "base/limits.h"
#include "catalog/catalog.h"

/* A removed entry's bytes are held until this long after its last Cache Access, so that a job that
 * was told of it can still download it. */
#define HOLD_MS (10 * MINUTE_MS)
/* They are also held this long after the removal, since another replica may not have written its
 * latest access yet. */
#define LEAST_HOLD_MS (10 * SECOND_MS)
/* In place of HOLD_MS. BuildKit may look a layer up hours before it downloads it, and fails the
 * build if it is gone by then. Bazel treats its blobs alike, and they have the same hold. */
#define BUILDKIT_HOLD_MS DOWNLOAD_URL_LIFETIME_MS

/* Stored, so a value never changes its meaning. */
enum removal_reason {
    /* The location is held. */
    REMOVAL_EVICTED = 1,
    REMOVAL_EXPIRED = 2,
    REMOVAL_REPLACED = 3,
    REMOVAL_OVER_REPOSITORY_BUDGET = 30,
    REMOVAL_RULE_UNUSED = 20,
    REMOVAL_RULE_SURPLUS = 21,
    /* The location is not held. */
    REMOVAL_NO_SPACE = 4,
    REMOVAL_DELETED = 5,
    REMOVAL_DELETED_BY_JOB = 22,
    REMOVAL_DANGLING = 6,
    REMOVAL_UNSYNCED = 7,
    REMOVAL_DAMAGED = 12,
    /* In the journal only: an Upload that never became an entry. Its job left it... */
    REMOVAL_ABANDONED = 8,
    /* ...or the server could not keep it. */
    REMOVAL_DROPPED_TOO_LARGE = 9,
    REMOVAL_DROPPED_NO_SPACE = 10,
    REMOVAL_DROPPED_INCOMPLETE = 11,
    REMOVAL_DROPPED_STORE_FAILED = 31,
};

/* An entry as it was examined. It is spared if what the decision rested on has changed. */
struct victim {
    int64_t location;
    int64_t size;          /* its removal sets it too */
    int64_t recency;       /* unless 0, it must still have this Cache Recency */
    bool only_if_unmerged; /* its Parts were found missing */
    bool removed;
    char repository[REPOSITORY_MAX_BYTES + 1];
    char version[VERSION_MAX_BYTES + 1];

    /* Only catalog_least_recent sets these. */
    int64_t idle_ms;
    bool is_on_other_ref; /* than the default branch */
    int64_t repository_bytes;
    int64_t repository_other_ref_bytes;
};

enum {
    VICTIM_BATCH = 64,
    RECENCY_STRETCH = 2048, /* how far one step of a repository's walk looks */
};

struct victims {
    struct victim items[VICTIM_BATCH];
    size_t count;
    int64_t stretch_end; /* a Cache Recency at which a walk stopped looking, or 0 */
    bool more;           /* set by eviction_order_next */
};

/* Reorders the victims, and sets `removed` in each. */
MUST_CHECK enum status catalog_remove_entries(struct catalog *catalog, struct victim *victims,
                                              size_t count, enum removal_reason reason,
                                              struct error *error);

/* The entry that points at this location, with no conditions set. */
MUST_CHECK enum status catalog_find_victim(struct catalog *catalog, int64_t location,
                                           struct victim *victim, struct error *error);

enum walk_kind {
    WALK_ALL,
    WALK_LIVE,
    WALK_DEAD,
};

/* A walk over entries in order of Cache Recency. Start it zeroed. */
struct recency_walk {
    enum walk_kind kind;
    char repository[REPOSITORY_MAX_BYTES + 1]; /* empty for all */
    int64_t unused_since;                      /* unless 0, the latest Cache Recency to take */
    bool spares_buildkit_hits;                 /* those within BUILDKIT_HOLD_MS */
    bool spares_small_payloads;
    bool takes_leased;
    int64_t after_recency;
    int64_t after_location;
};

/* The next entries of the walk that have no live lease. Does not advance it. A repository's may
 * lie beyond any number of others', so its walk looks at one stretch, which may hold none. */
MUST_CHECK enum status catalog_least_recent(struct catalog *catalog,
                                            const struct recency_walk *walk,
                                            struct victims *victims, struct error *error);

/* Some entries committed after location `number`. Ends the holds of those removed already. */
MUST_CHECK enum status catalog_committed_after(struct catalog *catalog, int64_t number,
                                               struct victims *victims, struct error *error);
