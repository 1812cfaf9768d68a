/* Reads the members of a JSON body. A member that is null counts as absent. */
#pragma once

#include "http/arena.h"

#include <jansson.h>

/* STATUS_INVALID unless the body is one object, with no member given twice and no NUL in any
 * string. Release it with json_decref. */
MUST_CHECK enum status json_read_object(struct bytes body, json_t **object, struct error *error);

/* `value` may be NULL, and `name` is for the message. An absent string is empty. */
MUST_CHECK enum status json_read_text(const json_t *value, const char *name, struct arena *arena,
                                      const char **text, struct error *error);
/* Takes a number or a string of digits. An absent one leaves `*count` as it is. */
MUST_CHECK enum status json_read_count(const json_t *value, const char *name, int64_t *count,
                                       struct error *error);
