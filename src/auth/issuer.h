/* The issuer of job tokens. Its keys are fetched when first needed, again for a key that is not
 * known, and in the background as they age. While it is down, the last ones stay. */
#pragma once

#include "auth/jwt.h"
#include "base/runtime.h"

#define KEY_SET_LIFETIME_MS (10 * MINUTE_MS)

struct issuer;

struct issuer *issuer_open(const struct runtime *runtime);
void issuer_close(struct issuer *issuer);

/* Checks the algorithm, issuer, audience and signature. May block on the key set.
 * STATUS_UNAVAILABLE if the key is not known and the key set cannot be had. */
MUST_CHECK enum status issuer_verify(struct issuer *issuer, const struct jwt *jwt,
                                     struct error *error);

/* Rises whenever a key is withdrawn. What was verified under a lower count no longer holds. */
uint64_t issuer_withdrawals(const struct issuer *issuer);

/* The background step: fetches the key set again if it has aged. */
void issuer_refresh(struct issuer *issuer);
