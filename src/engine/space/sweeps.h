/* Clearing up after clients and replicas that vanished. */
#pragma once

#include "engine/state.h"

#define UPLOAD_TAKEOVER_MS (2 * MINUTE_MS)
#define UPLOAD_ABANDONED_MS (10 * MINUTE_MS)

MUST_CHECK enum status uploads_drop_idle(struct engine *engine, int64_t idle_ms,
                                         struct progress *progress, struct error *error);
MUST_CHECK background_step uploads_sweep;
MUST_CHECK background_step leases_sweep;
/* One step is the whole walk. It holds nothing for long, and ends early when the engine stops. */
MUST_CHECK background_step orphans_sweep;
