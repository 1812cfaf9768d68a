/* What this process uses, as the kernel tells it. */
#pragma once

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
