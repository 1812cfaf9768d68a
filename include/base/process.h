/* What this process uses, as the kernel tells it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A figure that cannot be read is 0. */
struct process_usage {
    double cpu_seconds;
    int64_t started_at; /* seconds since the epoch */
    int64_t resident_bytes;
    int64_t virtual_bytes;
    int64_t threads;
    int64_t open_descriptors;
    int64_t max_descriptors;
};

struct process_usage process_usage(void);

/* The descriptor limit is shared out so that all its users can be at their most at once:
 *
 * - Pools that hold descriptors take POOL_DESCRIPTORS together, and shrink under a low limit.
 * - Reading ahead of downloads takes one in READ_AHEAD_SHARE.
 * - Connections have the rest (see http/capacity.h). */
enum {
    POOL_DESCRIPTORS = 1792,
    READ_AHEAD_SHARE = 16,
};

/* The hard limit, to which the server raises itself. */
int64_t descriptor_limit(void);
/* The size for a pool whose members hold descriptors: `wanted`, or less under a low limit. */
size_t pool_size_within_descriptor_limit(size_t wanted);
