/* The tokens that Gitea's runners have registered, as catalog/registrations.h describes them. Each
 * request asks the database, so a revocation holds on every replica at once. */
#pragma once

#include "base/crypto.h"
#include "base/limits.h"
#include "engine/engine.h"

MUST_CHECK enum status engine_register_token(struct engine *engine, struct digest token,
                                             const char *repository, int64_t lifetime_ms,
                                             struct error *error);
MUST_CHECK enum status engine_revoke_token(struct engine *engine, struct digest token,
                                           struct error *error);
MUST_CHECK enum status engine_find_registration(struct engine *engine, struct digest token,
                                                char repository[REPOSITORY_MAX_BYTES + 1],
                                                struct error *error);
