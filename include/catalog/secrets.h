/* The generated management key and the signing secret, which all replicas share. */
#pragma once

#include "catalog/catalog.h"

/* It holds what catalog_open, or since then catalog_reload_secrets, has read. */
struct keyring *catalog_keyring(const struct catalog *catalog);
/* One caller at a time, or a slow read could bring older secrets back. */
MUST_CHECK enum status catalog_reload_secrets(struct catalog *catalog, struct error *error);

/* These change the database, and not the keyring. */

MUST_CHECK enum status catalog_replace_management_key(struct catalog *catalog, struct error *error);

/* Generates the next signing secret, and makes it the spare one. STATUS_CONFLICT if the spare one
 * is a previous secret that counts beyond `lapsed_by`. */
MUST_CHECK enum status catalog_announce_secret(struct catalog *catalog, int64_t lapsed_by,
                                               char next[SECRET_TEXT_BYTES], struct error *error);
/* Makes it the signing secret, and the previous one the spare. STATUS_CONFLICT if another has been
 * announced since. */
MUST_CHECK enum status catalog_adopt_secret(struct catalog *catalog, const char *next,
                                            int64_t previous_until, struct error *error);
