/* The tokens that Gitea's runners have registered, by their digests. A token counts until it has
 * been revoked as often as it was registered, or its time is up. Spent rows go with the journal's.
 */
#pragma once

#include "base/crypto.h"
#include "base/limits.h"
#include "catalog/catalog.h"

MUST_CHECK enum status catalog_register_token(struct catalog *catalog, struct digest token,
                                              const char *repository, int64_t lifetime_ms,
                                              struct error *error);
/* Succeeds for a token that is not known too. */
MUST_CHECK enum status catalog_revoke_token(struct catalog *catalog, struct digest token,
                                            struct error *error);
/* STATUS_ABSENT if the token does not count. */
MUST_CHECK enum status catalog_find_registration(struct catalog *catalog, struct digest token,
                                                 char repository[REPOSITORY_MAX_BYTES + 1],
                                                 struct error *error);
