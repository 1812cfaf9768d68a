/* Values and their singleflight locks in Valkey. No call fails: at worst, it finds nothing. */
#pragma once

#include "cache/cache.h"
#include "cache/cached.h"

enum {
    L2_KEY_BYTES = 160,
    L2_LOCK_BYTES = 48,
};

struct l2_key {
    enum cache_namespace namespace;
    char name[L2_KEY_BYTES];
};

/* After a read that found nothing: whether the caller may store the value. */
struct l2_claim {
    enum {
        CLAIM_NONE,      /* Valkey is of no use just now */
        CLAIM_LOCKED,    /* the lock is the caller's */
        CLAIM_CONTESTED, /* another asked first, and has not filled it */
    } state;
    char lock[L2_LOCK_BYTES];
    int64_t lock_lifetime_ms;
};

struct l2;

/* Never waits for Valkey; fails only on a bad setting. */
MUST_CHECK enum status l2_open(const struct runtime *runtime, const char *installation,
                               struct l2 **l2, struct error *error);
void l2_close(struct l2 *l2);

bool l2_serves(const struct l2 *l2, enum cache_namespace namespace);
struct l2_key l2_key_of(const struct l2 *l2, enum cache_namespace namespace, struct bytes key);

/* A reference to the value, perhaps after a short wait for whoever is reading L3; else NULL. */
struct cached *l2_read(struct l2 *l2, const struct l2_key *key, struct l2_claim *claim);
/* For a value that its key fixes: needs no lock. */
void l2_write(struct l2 *l2, const struct l2_key *key, struct bytes value);
/* For Mode B2: stores the value only if the key still holds the claim's lock. */
void l2_fill(struct l2 *l2, const struct l2_key *key, const struct l2_claim *claim,
             struct bytes value);
/* Deletes the value or its lock. If that fails, Mode B2 is not served until it must have expired.
 */
void l2_delete(struct l2 *l2, const struct l2_key *key);

/* Fills in statistics->l2 and each namespace's errors. */
void l2_read_statistics(struct l2 *l2, struct cache_statistics *statistics);
void l2_reset_statistics(struct l2 *l2);
