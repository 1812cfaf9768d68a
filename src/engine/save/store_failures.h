/* What follows when the store does not take an Upload's bytes. */
#pragma once

#include "engine/state.h"

/* Call it with the result of a write to the store, which it returns. After a failure the store's
 * check tries a write of its own, and misses of the key blame the store. The Upload stays, since
 * its client may try again. */
MUST_CHECK enum status note_store_write(struct engine *engine, struct location_id upload,
                                        enum status status);
