/* The journal's rows as JSON. */
#pragma once

#include "engine/explain.h"

#include <jansson.h>

json_t *texts_json(const char *const *texts, size_t count);
json_t *lookup_json(const struct recorded_lookup *lookup);
/* Adds a member for each total. */
json_t *with_totals(json_t *object, const int64_t totals[TOTAL_COUNT]);

/* The caller releases the array, which is NULL after a failure. */
MUST_CHECK enum status report_json(struct engine *engine, const struct report_query *order,
                                   json_t **items, struct error *error);

/* Where totals of the last `hours` start: on the hour, as repositories' are kept, so that all
 * agree. */
int64_t minute_hours_ago(int64_t now, int64_t hours);
