/* Keeping up with the database: whether it answers, and what other replicas have changed. */
#pragma once

#include "engine/state.h"

#define DATABASE_WATCH_MS (2 * SECOND_MS)

MUST_CHECK background_step database_watch;
