/* Keeps the gauges fresh, so that a scrape waits for neither the database nor the store. */
#pragma once

#include "engine/state.h"

MUST_CHECK background_step gauges_update;
