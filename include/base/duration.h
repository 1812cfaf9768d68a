/* Lengths of time as people write them: "90s", "30m", "24h" or "7d". */
#pragma once

#include "base/status.h"

#include <stdint.h>

/* A bare number is seconds. */
MUST_CHECK enum status duration_parse(const char *text, int64_t *milliseconds, struct error *error);
/* For an age past which things are deleted, so its unit must be beyond doubt. */
MUST_CHECK enum status age_parse(const char *text, int64_t *milliseconds, struct error *error);
