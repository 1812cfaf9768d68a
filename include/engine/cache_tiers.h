/* The cache tiers, as far as an operator sees them. */
#pragma once

#include "engine/engine.h"

/* This replica's counters. May ask Valkey for the state of its memory. */
void engine_cache_statistics(struct engine *engine, struct cache_statistics *statistics);
/* Zeroes the counters and leaves the contents alone. */
void engine_reset_cache_statistics(struct engine *engine);
