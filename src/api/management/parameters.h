/* Reads a management call's parameters. One that is unknown, empty, given twice or malformed is
 * STATUS_INVALID: a filter that was ignored could delete too much. */
#pragma once

#include "base/limits.h"
#include "base/status.h"
#include "http/arena.h"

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
    const char *const *choices; /* ends with NULL; a choice is an index, and a text one of them */
    int64_t least;
    int64_t most; /* of a number, or of a list's items; 0 is no bound of its own */
    bool is_required;
};

/* The caller gives the first four, and zeroes the rest. */
struct parameter_reading {
    const struct parameter *parameters;
    size_t count;
    struct arena *arena; /* for the body's text */
    struct error *error;

    uint64_t given; /* a bit for each parameter */
    enum status status;
};

/* For each pair of the query. `context` is the reading, and the value is not copied. */
void parameters_take_pair(void *context, const char *name, const char *value);
/* Reads the JSON body, unless it is empty, and returns the first fault of the whole reading. */
MUST_CHECK enum status parameters_finish(struct parameter_reading *reading, struct bytes body);
