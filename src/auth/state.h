/* What the files of auth/ share. */
#pragma once

#include "auth/auth.h"
#include "auth/jwt.h"

struct auth {
    const struct runtime *runtime;
    struct cache *cache;
    struct issuer *issuer;
    struct keyring *keyring;
};

/* The `iss` of the server's own tokens, and the claim that holds their epoch. */
#define OWN_ISSUER "actions-cached"
#define EPOCH_CLAIM "epoch"
