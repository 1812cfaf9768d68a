/* Keeping up with the database: whether it answers, and what other replicas have changed. */
#pragma once

#include "engine/state.h"

#define DATABASE_CHECK_MS (2 * SECOND_MS)
/* After an outage, the time that replicas get to write the leases and accesses that they could not
 * write during it. */
#define RECONNECTING_MS (10 * SECOND_MS)

MUST_CHECK background_step database_health_check;

/* For a replica that is starting, and so has seen no outage. If there was one, the readers on other
 * replicas are late with their renewals, and it is made up for as after any other. */
MUST_CHECK enum status database_detect_past_outage(struct engine *engine, struct error *error);
