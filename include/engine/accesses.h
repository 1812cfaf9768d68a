/* Cache Accesses, gathered in a bounded batch so that a hit costs no write. */
#pragma once

#include "engine/state.h"

struct accesses *accesses_open(void);
void accesses_close(struct accesses *accesses);

void accesses_record(struct engine *engine, int64_t location, bool is_hit);

/* Writes every access recorded before the call. Those that cannot be written are kept. */
MUST_CHECK background_step accesses_flush;
