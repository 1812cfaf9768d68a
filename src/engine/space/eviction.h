/* The budgets, and expiry by age. */
#pragma once

#include "engine/state.h"

/* The usage at which eviction for this budget stops. */
int64_t eviction_target(int64_t budget);
/* Starts an eviction if this save has gone over a budget. If usage was a tenth over before it, also
 * waits for one step of that eviction, unless its last step failed. */
void budget_note_save(struct engine *engine, const char *repository, int64_t payload_bytes,
                      int64_t repository_bytes);

MUST_CHECK background_step entries_evict;
MUST_CHECK background_step entries_expire;
