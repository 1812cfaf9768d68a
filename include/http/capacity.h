/* How many connections this process can hold. Each needs memory, descriptors and a thread. */
#pragma once

#include <stdint.h>

/* INT64_MAX where there is no limit. */
struct process_limits {
    int64_t memory_bytes;
    int64_t threads;
    int64_t descriptors;
};

/* Raises the descriptor limit as far as it goes, and reads the limits of the process's cgroup. */
struct process_limits process_limits_claim(void);

/* The limits of cgroups of either version, mounted under `root`. `membership` is the text of
 * /proc/self/cgroup: lines of ID:CONTROLLER:PATH. */
struct process_limits cgroup_limits(const char *root, const char *membership);

/* At least 1. If `wanted` is not 0 it stands in for the default and the cgroup's limits. */
int64_t connections_within(struct process_limits limits, int64_t wanted);
