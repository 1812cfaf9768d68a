/* Checksums for blocks of which a payload uses only some bytes. */
#pragma once

#include "engine/state.h"

/* Where a later range has overwritten part of an earlier one, the earlier block's checksums do not
 * fit what is left of it. This reads what is left, checks it, and records checksums that do. */
MUST_CHECK enum status cut_runs_replace(struct engine *engine, const struct payload *payload,
                                        struct error *error);
