/* What each job did with the cache, which replicas add up in the database. It is trimmed with the
 * journal. */
#pragma once

#include "catalog/journal.h"

enum {
    TOOL_NAME_BYTES = 16,
    /* For each of a job's tools. The rest are only counted. */
    JOB_MISSES_LISTED = 8,
};

struct job_tool {
    struct job_id job;
    char name[TOOL_NAME_BYTES]; /* padded with zeros */
};

struct job_totals {
    struct job_tool tool;
    int64_t hits;
    int64_t misses;
    int64_t saves;
    int64_t hit_bytes;
    int64_t saved_bytes;
};

struct job_miss {
    struct job_tool tool;
    int64_t asked_at;
    enum outcome outcome;
    enum removal_reason removal; /* if the outcome is one */
    char key[KEY_MAX_BYTES + 1];
    char summary[SUMMARY_BYTES];
};

struct job_report {
    struct buffer totals; /* of struct job_totals */
    struct buffer misses; /* of struct job_miss, the earliest first */
};

/* Adds the rows of any number of jobs. Every replica must give totals in the same order, or two
 * could deadlock. */
MUST_CHECK enum status catalog_add_job_reports(struct catalog *catalog,
                                               const struct job_report *added, struct error *error);
MUST_CHECK enum status catalog_read_job_report(struct catalog *catalog, struct job_id job,
                                               struct job_report *report, struct error *error);
