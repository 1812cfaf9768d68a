#include "base/status.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void error_describe(struct error *error, const char *format, ...)
{
    struct error described;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(described.message, sizeof described.message, format, arguments);
    va_end(arguments);

    char *end = described.message + strlen(described.message);
    for (char *next = described.message; next < end;) {
        size_t size = utf8_character_size(next, (size_t)(end - next));
        if (size == 0)
            *next++ = '?';
        next += size;
    }
    *error = described;
}

void requirement_broken(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: a requirement is broken: %s\n", file, line, condition);
    abort();
}
