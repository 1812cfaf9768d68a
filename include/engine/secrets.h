/* Rotating the installation's secrets. Other replicas follow within 5 seconds. */
#pragma once

#include "engine/engine.h"

#include <limits.h>

/* As long as an upload URL lasts. */
#define DEFAULT_GRACE_MS DAY_MS

/* Where the server leaves a generated management key. */
void management_key_path(const struct settings *settings, char path[PATH_MAX]);

/* Writes that file, now and whenever the key changes. Call it once, before engine_start. */
void engine_publish_management_key(struct engine *engine);

bool engine_is_management_key(struct engine *engine, const char *key);

/* Reads the secrets and the token epoch now, so that a new token is not signed with old ones. */
MUST_CHECK enum status engine_refresh_secrets(struct engine *engine, struct error *error);

/* STATUS_CONFLICT if the key is not a generated one. */
MUST_CHECK enum status engine_rotate_management_key(struct engine *engine, struct error *error);

/* What the old secret signed counts for `grace_ms` more. With a shared database this takes some
 * seconds. STATUS_CONFLICT during an earlier grace period, unless `grace_ms` is 0. */
MUST_CHECK enum status engine_rotate_signing_secret(struct engine *engine, int64_t grace_ms,
                                                    struct error *error);
