/* What each namespace keeps, where, and for how long. */
#pragma once

#include "cache/cache.h"

enum cache_mode {
    MODE_A,  /* immutable */
    MODE_B1, /* keyed by a generation */
    MODE_B2, /* mutable, and deleted after each change */
};

struct cache_policy {
    /* Part of every key in Valkey. Replicas of two releases may share one, so a value whose layout
     * changes needs a new name. */
    const char *name;
    enum cache_mode mode;
    int64_t lifetime_ms;
    size_t l1_bytes;
    bool stays_in_process;
    bool shared_on_repeat; /* most are asked for once: only the others are worth a write to L2 */
};

extern const struct cache_policy cache_policies[CACHE_NAMESPACE_COUNT];

/* Every lifetime passes through here, so that what was written together does not expire together.
 */
int64_t jittered(int64_t lifetime_ms);
/* The most that jittered() can give. */
int64_t longest_jittered(int64_t lifetime_ms);

/* Already jittered. */
int64_t policy_lifetime(const struct cache_policy *policy, size_t value_size);
