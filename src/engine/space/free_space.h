/* The floor of free space, for a volume that fills before the Storage Budget does. */
#pragma once

#include "base/payload.h"
#include "engine/state.h"

struct free_space *free_space_open(const struct clock *clock);
void free_space_close(struct free_space *free_space);

/* Measures the volume, and from it sets the floor and the Storage Budget. */
MUST_CHECK enum status free_space_measure(struct engine *engine, struct error *error);

/* Call before writing. Regains the floor if it is lost; STATUS_NO_SPACE if it cannot. */
MUST_CHECK enum status free_space_admit(struct engine *engine, struct error *error);
/* The same for an Upload's bytes. STATUS_NO_SPACE also if the Upload was dropped to regain it. */
MUST_CHECK enum status free_space_admit_to(struct engine *engine, struct location_id upload,
                                           struct error *error);
/* How much a writer may write between two such calls. */
int64_t free_space_check_interval(const struct engine *engine);
/* Whether this much fits above the floor as things are. */
bool free_space_has_room(struct engine *engine, int64_t bytes);
/* STATUS_NO_SPACE if it would not fit even with everything else deleted. */
MUST_CHECK enum status free_space_could_hold(struct engine *engine, int64_t bytes,
                                             struct error *error);

MUST_CHECK background_step free_space_keep;
