/* The keys and values that the tiers pass among themselves. */
#pragma once

#include "base/buffer.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

/* The hash only picks a bucket: keys are always compared whole. */
struct hashed_key {
    struct bytes bytes;
    unsigned hash;
};

/* A secret `seed` keeps callers from choosing keys that share a bucket. */
struct hashed_key hash_key(struct bytes key, uint64_t seed);

/* A value whose bytes never change. It is freed with its last reference. */
struct cached {
    atomic_int references;
    atomic_int hits;            /* since expires_at was set */
    atomic_bool awaits_repeat;  /* goes to L2 if it is asked for again */
    _Atomic int64_t expires_at; /* from L1 */
    size_t size;
    alignas(max_align_t) char data[]; /* followed by a NUL */
};

/* Both give the caller a reference. */
struct cached *cached_create(struct bytes contents);
struct cached *cached_retain(struct cached *value);
/* Accepts NULL. */
void cached_release(struct cached *value);

static inline struct bytes cached_bytes(const struct cached *value)
{
    return (struct bytes){value->data, value->size};
}
