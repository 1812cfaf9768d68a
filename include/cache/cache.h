/* L1 (this process) and L2 (Valkey) behind one get-or-fetch call, which owns singleflight, jitter,
 * degradation and counters. No failure of L2 ever reaches a caller. */
#pragma once

#include "base/buffer.h"
#include "base/runtime.h"

enum cache_namespace {
    CACHE_TOKENS,      /* Mode A, in L1 only: a verified token */
    CACHE_PARTS,       /* Mode A: a location's list of Parts */
    CACHE_MATCHES,     /* Mode B1: the answer of a match, keyed by its generation */
    CACHE_GENERATIONS, /* Mode B2: the current generation; never in L1 */
    CACHE_NAMESPACE_COUNT,
};

/* Reads L3 and appends the value, on the caller's thread. An empty value is a miss, and is kept
 * briefly. Any status but STATUS_OK is passed on, and nothing is kept. */
typedef enum status cache_fetch(void *context, struct buffer *value, struct error *error);

struct cache_request {
    enum cache_namespace namespace;
    struct bytes key; /* of any length */
    cache_fetch *fetch;
    void *context;
};

struct cache;

/* Never waits for Valkey; fails only on a bad setting. `installation` keeps our keys apart from
 * those of others who share the Valkey. */
MUST_CHECK enum status cache_open(const struct runtime *runtime, const char *installation,
                                  struct cache **cache, struct error *error);
void cache_close(struct cache *cache);

/* On success `value` is aligned as malloc aligns, and stays as it is until cache_release. */
MUST_CHECK enum status cache_get(struct cache *cache, const struct cache_request *request,
                                 struct bytes *value, struct error *error);
/* Accepts a zeroed value. */
void cache_release(struct bytes value);

/* For Mode B2: call after the commit and before the reply. */
void cache_invalidate(struct cache *cache, enum cache_namespace namespace, struct bytes key);

/* Remembers the key, and returns whether it was seen lately. Either answer may be wrong. */
bool cache_note_key(struct cache *cache, struct bytes key);

/* False while a Mode B2 read would go to L3 anyway, and so would save nothing. */
bool cache_has_l2(struct cache *cache);

struct cache_counts {
    const char *name;
    const char *mode;
    int64_t l1_hits; /* with those who shared another thread's read */
    int64_t l2_hits;
    int64_t misses; /* reads of L3 */
    int64_t errors; /* commands that Valkey failed or refused */
};

struct l2_statistics {
    bool is_enabled;
    bool is_up;
    struct error problem; /* why it is not up */
    int64_t used_bytes;
    int64_t max_bytes; /* 0 is no bound */
    int64_t evicted_keys;
    char eviction_policy[32];
    int64_t flushes;    /* of Mode B, by this replica */
    int64_t flushed_at; /* by any replica, or 0 */
};

struct cache_statistics {
    struct cache_counts namespaces[CACHE_NAMESPACE_COUNT];
    struct l2_statistics l2;
};

/* May ask Valkey for the state of its memory. */
void cache_read_statistics(struct cache *cache, struct cache_statistics *statistics);
/* Zeroes the counters and leaves the contents alone. */
void cache_reset_statistics(struct cache *cache);
