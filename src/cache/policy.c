#include "cache/policy.h"

#include "base/crypto.h"
#include "base/limits.h"

enum {
    JITTER_PERCENT = 15,
    MISS_LIFETIME_MS = 15 * SECOND_MS,
};

// clang-format off
const struct cache_policy cache_policies[CACHE_NAMESPACE_COUNT] = {
    [CACHE_TOKENS]      = {"tokens",      MODE_A,  HOUR_MS,       .l1_bytes = 4 * MIB, .stays_in_process = true},
    [CACHE_PARTS]       = {"parts",       MODE_A,  HOUR_MS,       .l1_bytes = 2 * MIB},
    [CACHE_MATCHES]     = {"matches",     MODE_B1, MINUTE_MS,     .l1_bytes = 2 * MIB, .shared_on_repeat = true},
    [CACHE_GENERATIONS] = {"generations", MODE_B2, 2 * SECOND_MS, .l1_bytes = 0},
};
// clang-format on

int64_t longest_jittered(int64_t lifetime_ms)
{
    return lifetime_ms + lifetime_ms * JITTER_PERCENT / 100;
}

int64_t jittered(int64_t lifetime_ms)
{
    int64_t longest = longest_jittered(lifetime_ms);

    return longest - (int64_t)random_below(2 * (longest - lifetime_ms) + 1);
}

int64_t policy_lifetime(const struct cache_policy *policy, size_t value_size)
{
    bool is_capped = value_size == 0 && policy->lifetime_ms > MISS_LIFETIME_MS;

    return jittered(is_capped ? MISS_LIFETIME_MS : policy->lifetime_ms);
}
