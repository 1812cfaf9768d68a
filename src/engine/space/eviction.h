/* The budgets, and expiry by age. */
#pragma once

#include "engine/state.h"

/* STATUS_TOO_LARGE if no payload of this size may be kept. */
MUST_CHECK enum status budget_admit(const struct engine *engine, int64_t payload_bytes,
                                    struct error *error);
/* Starts an eviction if this save has gone over a budget. If usage was a tenth over before it, also
 * waits for one step of that eviction, unless its last step failed. */
void budget_note_save(struct engine *engine, int64_t payload_bytes, int64_t repository_bytes);

MUST_CHECK background_step entries_evict;
MUST_CHECK background_step entries_expire;
