/* A bucket in memory, whose calls a test can count, hold up and fail. Closing it does nothing, so
 * several stores can share one as replicas do. */
#pragma once

#include "store/bucket.h"

#include <pthread.h>

enum bucket_call {
    CALL_PUT,
    CALL_GET,
    CALL_GET_REST, /* a get, once it has given its first FIRST_BYTES */
    CALL_STAT,
    CALL_LIST,
    CALL_REMOVE,
    CALL_PUT_PIECE,
    CALL_COPY_PIECE,
    CALL_KINDS
};

enum {
    FIRST_BYTES = 1000
};

struct gate {
    atomic_int arrivals;
    atomic_bool is_held; /* callers wait while it is */
    atomic_bool is_failing;
};

struct memory_bucket {
    struct bucket bucket;
    struct gate gates[CALL_KINDS];
    bool can_copy;
    _Atomic int64_t bytes_read;
    atomic_int open_uploads;
    int64_t aborted_before_ms; /* as the last walk asked */

    pthread_mutex_t lock;
    struct memory_object *objects;
};

struct memory_bucket *memory_bucket_open(void);
void memory_bucket_free(struct memory_bucket *bucket);

/* These pass no gate. */
void memory_bucket_plant(struct memory_bucket *bucket, const char *name, struct bytes contents);
void memory_bucket_lose(struct memory_bucket *bucket, const char *name);
int memory_bucket_count(struct memory_bucket *bucket, const char *prefix);
