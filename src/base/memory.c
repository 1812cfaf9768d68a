#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *or_abort(void *memory)
{
    if (!memory) {
        (void)fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *allocate(size_t size)
{
    return or_abort(calloc(1, size ? size : 1));
}

void *reallocate(void *array, size_t count, size_t element_size)
{
    return or_abort(reallocarray(array, count ? count : 1, element_size));
}

void *duplicate(const void *data, size_t size)
{
    void *copy = reallocate(NULL, size, 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *duplicate_text(const char *text)
{
    return or_abort(strdup(text));
}
