/* How many connections this process can hold. Each has a thread, memory and descriptors. */
#pragma once

#include <stdint.h>

/* INT64_MAX where there is no limit. */
struct allowance {
    int64_t memory_bytes;
    int64_t threads;
    int64_t descriptors;
};

/* Raises the descriptor limit as far as it goes, and reads the limits of the process's cgroup. */
struct allowance allowance_claim(void);

/* The least value that the file `name` has in a cgroup and those above it, up to `root`. */
int64_t cgroup_limit(const char *root, const char *cgroup, const char *name);

/* At least 1. If `wanted` is not 0 it stands in for the default and the cgroup's limits. */
int64_t connections_within(struct allowance allowance, int64_t wanted);
