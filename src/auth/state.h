/* What the files of auth/ share. */
#pragma once

#include "auth/auth.h"
#include "auth/jwt.h"
#include "base/crypto.h"

struct auth {
    const struct runtime *runtime;
    struct cache *cache;
    struct issuer *issuer;
    /* Both come from the installation's secret, so that neither kind of signature is the other. */
    struct digest token_key;
    struct digest url_key;
};

/* The `iss` of the server's own tokens, and the claim that holds their epoch. */
#define OWN_ISSUER "actions-cached"
#define EPOCH_CLAIM "epoch"

/* Whether auth_mint made this token, with this installation's secret. */
bool is_own_token(const struct auth *auth, const struct jwt *jwt);
