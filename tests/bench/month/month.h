/* A synthetic month of pull requests, made from a seed. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum {
    MONTH_DAYS = 30
};

struct workload {
    const char *name;
    int repositories;
    int pull_requests_a_day;
    bool is_uneven;           /* the nth repository has 1/n of the first one's pull requests */
    int monorepo_percent;     /* of the pull requests; its caches are also the largest */
    bool small_ones_hoard;    /* their jobs also save an entry that no job restores */
    int hours_between_pushes; /* on average */
};

/* NULL if there is none of that name. */
const struct workload *workload_called(const char *name);

/* One job, for a push to a pull request or to the default branch. It restores two caches when it
 * starts, and saves when it ends each one whose key it did not find. */
struct push {
    int repository;
    int pull_request; /* 0 on the default branch */
    int commit;
    int lockfile; /* 0 if it leaves the default branch's unchanged */
    bool is_first;
    bool hoards;
    int64_t dependencies_bytes; /* keyed by the lockfile */
    int64_t build_bytes;        /* keyed by the commit */
};

enum event_kind {
    JOB_STARTS,
    JOB_ENDS,
    PULL_REQUEST_CLOSES,
};

struct event {
    int64_t at; /* from the start of the month */
    enum event_kind kind;
    struct push push;
};

struct month {
    struct buffer events; /* in order of time */
    int commits;
    int64_t written_bytes; /* if nothing were ever evicted */
};

struct month month_make(const struct workload *workload, uint64_t seed);
