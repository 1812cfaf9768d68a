/* A growing run of bytes with a ceiling. Appends past the ceiling are dropped and remembered, so
 * a writer checks once, at the end. The contents are always followed by a NUL. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Bytes that someone else owns. */
struct bytes {
    const void *data;
    size_t size;
};

static inline struct bytes bytes_of_text(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

#define BYTES_OF(object) ((struct bytes){&(object), sizeof(object)})

struct buffer {
    char *data; /* NULL until the first append; aligned as malloc aligns */
    size_t size;
    size_t capacity;
    size_t limit;
    bool overflowed;
};

static inline struct buffer buffer_with_limit(size_t limit_bytes)
{
    return (struct buffer){.limit = limit_bytes};
}

/* Fills the caller's array and never allocates. Do not free it. */
static inline struct buffer buffer_over(char *space, size_t size)
{
    space[0] = '\0';
    return (struct buffer){.data = space, .capacity = size, .limit = size - 1};
}

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

/* Never NULL. */
static inline const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_number(struct buffer *buffer, int64_t number);
PRINTF_LIKE(2) void buffer_format(struct buffer *buffer, const char *format, ...);
/* Adds `size` bytes for the caller to fill in. NULL past the ceiling. */
char *buffer_extend(struct buffer *buffer, size_t size);

static inline void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

/* Empties the buffer and keeps its memory. */
void buffer_clear(struct buffer *buffer);
/* Leaves it empty and usable, with the same limit. */
void buffer_free(struct buffer *buffer);
