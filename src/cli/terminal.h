/* Printing the management API's answers for people. Keys are users' text, so no control character
 * in one reaches the terminal. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

/* Short text that is passed by value. */
struct phrase {
    char text[48];
};

/* "1.5 GiB", "3 hours ago" ("never" for 0), "1,200" and "1,200 entries". */
struct phrase phrase_of_size(int64_t bytes);
struct phrase phrase_of_age(int64_t time);
struct phrase phrase_of_count(int64_t count);
struct phrase phrase_of_entries(int64_t count);
/* "99.7%" of the `hits` and `misses` in an object, or "" if it has none. */
struct phrase phrase_of_hit_rate(const json_t *totals);

/* Appends it with control characters written as \x1b and the like. */
void buffer_append_printable(struct buffer *buffer, const char *text);
/* Prints one line. */
PRINTF_LIKE(1) void print_line(const char *format, ...);
void print_json(const json_t *value);

/* Members that are null or missing read as 0 and as "". */
int64_t number_in(const json_t *object, const char *name);
const char *text_in(const json_t *object, const char *name);
/* Its name, or else its id. */
const char *repository_in(const json_t *object);

enum column_kind {
    COLUMN_TEXT,
    COLUMN_ID,
    COLUMN_COUNT,
    COLUMN_SIZE,
    COLUMN_AGE,
    COLUMN_VERSION,    /* its start */
    COLUMN_REPOSITORY, /* needs no member */
    COLUMN_HIT_RATE,   /* nor does this */
};

struct column {
    const char *heading;
    const char *member;
    enum column_kind kind;
};

/* Prints a row for each object in the array, aligned. Only versions are ever cut. */
void print_table(const struct column *columns, size_t column_count, const json_t *rows);
