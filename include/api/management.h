/* What the routes of the management API share. */
#pragma once

#include "api/guards.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "base/limits.h"

#include <jansson.h>

#define MANAGEMENT_PREFIX "/management-api"

/* The members that its route tables have in common. */
#define MANAGEMENT_TABLE(table)                                 \
    .prefix = MANAGEMENT_PREFIX, .guard = guard_management_key, \
    .refuse = refuse_in_management_form, .routes = (table), .route_count = COUNT_OF(table)

struct text_list {
    const char *items[LOOKUP_MAX_KEYS];
    size_t count;
};

/* One of `text`, `list`, `number`, `flag` and `choice` says where the value goes. What is there
 * already is its default. */
struct parameter {
    const char *name;
    const char **text;
    struct text_list *list;
    int64_t *number;
    bool *flag;
    int *choice;
    const char *const *choices; /* ends with NULL; the choice is an index */
    int64_t least;
    int64_t most; /* of a number, or of a list's items; 0 is no bound of its own */
    bool is_required;
};

/* Reads the query and, if there is one, a JSON body. A parameter that is unknown, empty, given
 * twice or malformed is STATUS_INVALID: a filter that was ignored could delete too much. */
MUST_CHECK enum status parameters_read(struct request *request, const struct parameter *parameters,
                                       size_t count, struct error *error);

/* Answers 200, and releases the value. */
enum status reply_with_json(struct request *request, json_t *value);

/* Both are null where the catalog has 0 or empty text. */
json_t *json_unless_zero(int64_t number);
json_t *json_unless_empty(const char *text);
