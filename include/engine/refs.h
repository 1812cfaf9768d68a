/* What a forge tells of its refs. Nothing here deletes: the entries of an ended ref are only the
 * first to be evicted, so a late or repeated message does little harm. */
#pragma once

#include "engine/engine.h"

MUST_CHECK enum status engine_end_ref(struct engine *engine, const char *repository,
                                      const char *ref, struct error *error);
MUST_CHECK enum status engine_reopen_ref(struct engine *engine, const char *repository,
                                         const char *ref, struct error *error);
