/* The floor of free space, for a volume that fills before the Storage Budget does. */
#pragma once

#include "engine/state.h"

struct floor *floor_open(void);
void floor_close(struct floor *floor);

/* Measures the volume, and from it sets the floor and the Storage Budget. */
MUST_CHECK enum status floor_survey(struct engine *engine, struct error *error);

/* Call before writing. Regains the floor if it is lost; STATUS_NO_SPACE if it cannot. */
MUST_CHECK enum status floor_admit(struct engine *engine, struct error *error);
/* How much a writer may write between two such calls. */
int64_t floor_stride(const struct engine *engine);
/* Whether this much fits above the floor as things are. */
bool floor_leaves_room(struct engine *engine, int64_t bytes);

MUST_CHECK background_step floor_keep;
