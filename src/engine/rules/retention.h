/* The task that removes what the retention rules do not keep. */
#pragma once

#include "engine/rules.h"
#include "engine/state.h"

struct retention *retention_open(void);
void retention_close(struct retention *retention);

MUST_CHECK background_step retention_apply;

/* Removes nothing, but adds what each rule would remove now to its place in `totals`. */
MUST_CHECK enum status retention_preview(struct engine *engine, const struct rules *rules,
                                         struct entry_totals *totals, struct error *error);
