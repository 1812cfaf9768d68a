/* What the routes of the management API share. */
#pragma once

#include "api/guards.h"
#include "api/management/parameters.h"
#include "api/refusals.h"
#include "api/routes.h"

#include <jansson.h>

#define MANAGEMENT_PREFIX "/management-api"

/* The members that its route tables have in common. */
#define MANAGEMENT_TABLE(table)                                                       \
    .prefix = MANAGEMENT_PREFIX, .guard = guard_management_key, .guards_again = true, \
    .refuse = refuse_in_management_form, .routes = (table), .route_count = COUNT_OF(table)

/* Reads the query and, if there is one, a JSON body. Every route calls it, even with none. */
MUST_CHECK enum status parameters_read(struct request *request, const struct parameter *parameters,
                                       size_t count, struct error *error);

/* Around an engine call that may read a whole table. Such calls take turns, so that most database
 * handles are always left for jobs. */
void search_begin(const struct request *request);
void search_end(const struct request *request);

/* Answers 200, and releases the value. */
enum status reply_with_json(struct request *request, json_t *value);
/* Its two halves, for a reply that is written piece by piece. */
void reply_append_json(struct request *request, json_t *value);
enum status reply_as_json(struct request *request);

/* Both are null where the catalog has 0 or empty text. */
json_t *json_unless_zero(int64_t number);
json_t *json_unless_empty(const char *text);
