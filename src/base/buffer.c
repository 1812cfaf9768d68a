/* An append is kept whole or dropped whole, and after one is dropped so are the rest. */
#include "base/buffer.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY_BYTES = 256
};

static void grow(struct buffer *buffer, size_t needed)
{
    size_t capacity = buffer->capacity ? 2 * buffer->capacity : FIRST_CAPACITY_BYTES;
    if (capacity < needed)
        capacity = needed;
    if (capacity > buffer->limit)
        capacity = buffer->limit + 1;
    buffer->data = reallocate(buffer->data, capacity, 1);
    buffer->capacity = capacity;
}

char *buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->overflowed || size > buffer->limit - buffer->size) {
        buffer->overflowed = true;
        return NULL;
    }
    if (buffer->size + size >= buffer->capacity)
        grow(buffer, buffer->size + size + 1);
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    added[size] = '\0';
    return added;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    char *added = buffer_extend(buffer, size);
    if (added && size > 0)
        memcpy(added, data, size);
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    char short_text[FIRST_CAPACITY_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(short_text, sizeof short_text, format, arguments);
    va_end(arguments);
    REQUIRE(size >= 0);

    if ((size_t)size < sizeof short_text) {
        buffer_append(buffer, short_text, (size_t)size);
        return;
    }
    char *added = buffer_extend(buffer, (size_t)size);
    if (added) {
        va_start(arguments, format);
        (void)vsnprintf(added, (size_t)size + 1, format, arguments);
        va_end(arguments);
    }
}

void buffer_append_number(struct buffer *buffer, int64_t number)
{
    buffer_format(buffer, "%" PRId64, number);
}

void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->overflowed = false;
    if (buffer->data)
        buffer->data[0] = '\0';
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = buffer_with_limit(buffer->limit);
}
