/* Reading the journal. */
#pragma once

#include "base/buffer.h"
#include "catalog/journal.h"

enum report_kind {
    REPORT_LOOKUPS,      /* struct recorded_lookup, newest first */
    REPORT_REMOVALS,     /* struct recorded_removal, newest first */
    REPORT_REPOSITORIES, /* struct repository, largest first */
    REPORT_REFUSED,      /* struct repository, last seen first */
    REPORT_ACTIVITY,     /* struct period, oldest first; idle ones are left out */
    REPORT_GZIP_SAVERS,  /* struct gzip_saver, latest first */
};

/* As a `since_minute`, it spares the summing of repositories' totals. */
#define WITHOUT_TOTALS INT64_MAX

/* Each kind heeds the conditions that its rows can meet. NULL and 0 set none. */
struct report_query {
    enum report_kind kind;
    int64_t limit;
    int64_t skipped;        /* of lookups */
    const char *repository; /* its id or, in any case, its name */
    const char *within;     /* a word set of repositories, for lookups, removals and repositories */
    const char *key;
    const char *run;
    const char *tool; /* its name */
    int64_t outcomes; /* OUTCOME_BITs */
    int64_t since_minute;
    int64_t period_minutes; /* at least 1 */
};

struct recorded_removal {
    int64_t removed_at;
    enum removal_reason reason;
    int64_t size;
    char key[KEY_MAX_BYTES + 1];
    char version[VERSION_MAX_BYTES + 1];
    char scope[SCOPE_MAX_BYTES + 1];
    char repository[REPOSITORY_MAX_BYTES + 1];
    char repository_name[PROVENANCE_MAX_BYTES + 1];
};

struct repository {
    struct caller caller;
    int64_t entries;
    int64_t bytes;
    int64_t totals[TOTAL_COUNT]; /* from the hour of `since_minute` on */
};

/* A runner that lacked zstd when it saved for a repository. */
struct gzip_saver {
    char repository[REPOSITORY_MAX_BYTES + 1];
    char repository_name[PROVENANCE_MAX_BYTES + 1];
    char runner[PROVENANCE_MAX_BYTES + 1];
    int64_t entries;
    int64_t saved_at;
};

struct period {
    int64_t start;
    int64_t totals[TOTAL_COUNT];
};

/* Puts the rows in place of what the buffer holds. */
MUST_CHECK enum status catalog_report(struct catalog *catalog, const struct report_query *order,
                                      struct buffer *rows, struct error *error);
