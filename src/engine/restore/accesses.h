/* Cache Accesses, gathered in a bounded batch so that a hit costs no write. */
#pragma once

#include "engine/state.h"

struct accesses *accesses_open(void);
void accesses_close(struct accesses *accesses);

void accesses_record(struct engine *engine, int64_t location, bool is_hit);

/* Accesses that cannot be written are kept. */
MUST_CHECK background_step accesses_flush_due;
/* Writes every access recorded before the call, repeats too. */
MUST_CHECK enum status accesses_flush_all(struct engine *engine, struct error *error);
