/* Joining a location's Parts into its merged object. No request waits for it. */
#pragma once

#include "engine/state.h"

/* The restores that follow a save at once get the disk first. */
#define MERGE_DELAY_MS (2 * SECOND_MS)
#define MERGE_RETRY_MS MINUTE_MS

MUST_CHECK background_step merge_next;
