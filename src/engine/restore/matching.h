/* Matching through the cache tiers. */
#pragma once

#include "catalog/match.h"
#include "engine/state.h"

/* As catalog_match. The location is as it was at some time in the current generation, so a Merge
 * may have moved its bytes since. */
MUST_CHECK enum status search_answer(struct engine *engine, const struct search *search,
                                     struct match *match, struct error *error);

/* Call after any change that can alter a match, even one whose outcome is unknown. */
void matches_invalidate(struct engine *engine, const char *repository, const char *version);
