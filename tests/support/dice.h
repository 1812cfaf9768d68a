/* Seeded randomness, so that a failing property test fails again. */
#pragma once

#include <stdint.h>

struct dice {
    uint64_t state;
};

/* From 0 to sides - 1. */
static inline int roll(struct dice *dice, int sides)
{
    dice->state = dice->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((dice->state >> 33) % (uint64_t)sides);
}
