/* The journal: recent lookups and removals, who has called, and totals by the minute. Replicas
 * share it. It is bounded, and nothing that a job is told depends on it. */
#pragma once

#include "base/job.h"
#include "catalog/removal.h"

#include <stddef.h>

enum {
    MINUTES_KEPT_DAYS = 31,
    REFUSED_CALLERS_KEPT = 100,

    /* Holds any job's scopes, and the ten keys of 512 characters that GitHub allows, in ASCII. */
    PACKED_LIST_BYTES = 10 * (512 + 1) + 1,
    SUMMARY_BYTES = 1024,
};

/* A Cache Hit, or the reason for a Cache Miss. Stored, so a value never changes its meaning. */
enum outcome {
    OUTCOME_HIT = 0,
    OUTCOME_NEVER_SAVED = 1,
    OUTCOME_OTHER_VERSION = 2,
    OUTCOME_OTHER_SCOPE = 3,
    OUTCOME_UPLOADING = 4,
    OUTCOME_ABANDONED = 5,
    OUTCOME_EVICTED = 6,
    OUTCOME_EXPIRED = 7,
    OUTCOME_DELETED = 8,
    OUTCOME_DANGLING = 9,
    OUTCOME_STORE_FAILED = 10,
    OUTCOME_DATABASE_FAILED = 11,
    OUTCOME_UNEXAMINED = 12,
    OUTCOME_DROPPED = 13,
    OUTCOME_DAMAGED = 14,
    OUTCOME_BLOBS_GONE = 15,
    OUTCOME_RETENTION = 16,
    OUTCOME_COUNT,
};

#define OUTCOME_BIT(outcome) (INT64_C(1) << (outcome))

/* Texts one after another, each with its NUL. An empty one ends the list. */
struct packed_list {
    char bytes[PACKED_LIST_BYTES];
};

/* Leaves out the items from the first that does not fit. None may be empty. */
void list_pack(struct packed_list *list, const char *const *items, size_t count);
/* Points `items` into the list, and returns how many. */
size_t list_unpack(const struct packed_list *list, const char **items, size_t capacity);

struct recorded_lookup {
    int64_t asked_at;
    enum outcome outcome;
    enum removal_reason removal; /* behind the outcome, or 0 */
    struct packed_list keys;
    struct packed_list scopes;
    char version[VERSION_MAX_BYTES + 1];
    char repository[REPOSITORY_MAX_BYTES + 1];
    char repository_name[PROVENANCE_MAX_BYTES + 1];
    char run[PROVENANCE_MAX_BYTES + 1];
    char workflow[PROVENANCE_MAX_BYTES + 1];
    char client[PROVENANCE_MAX_BYTES + 1];
    char summary[SUMMARY_BYTES];
};

/* Ends a name that only a job has vouched for. It never replaces one that is known. */
#define UNVERIFIED_MARK " (unverified)"

/* A repository whose job has called. */
struct caller {
    int64_t seen_at;
    char id[REPOSITORY_MAX_BYTES + 1];
    char name[PROVENANCE_MAX_BYTES + 1];
    char owner[GITHUB_ID_MAX_BYTES + 1]; /* its id, if a token has given it */
    char refusal[ERROR_MESSAGE_BYTES];   /* what it was last told, or empty if it was let in */
};

enum total {
    TOTAL_HITS,
    TOTAL_MISSES,
    TOTAL_SAVES,
    TOTAL_UPLOADED_BYTES,
    TOTAL_DOWNLOADED_BYTES,
    TOTAL_COUNT,
};

struct repository_activity {
    char repository[REPOSITORY_MAX_BYTES + 1];
    int64_t totals[TOTAL_COUNT];
};

/* A download knows only its location. The bytes count for the repository whose entry that is. */
struct sent_bytes {
    int64_t location;
    int64_t bytes;
};

/* Its times are by the runtime's clock. */
struct journal_page {
    const struct recorded_lookup *const *lookups;
    size_t lookup_count;
    const struct caller *callers;
    size_t caller_count;
    int64_t totals[TOTAL_COUNT]; /* added to the present minute */

    /* These are added to the present hour. */
    const struct repository_activity *repositories;
    size_t repository_count;
    const struct sent_bytes *downloads;
    size_t download_count;
};

/* A connection lost during the commit can make a page count twice. */
MUST_CHECK enum status catalog_write_journal(struct catalog *catalog,
                                             const struct journal_page *page, struct error *error);
/* Deletes some of what is past the bounds. */
MUST_CHECK enum status catalog_trim_journal(struct catalog *catalog, int64_t *deleted,
                                            struct error *error);
