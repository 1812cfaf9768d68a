/* One line an event, as text or JSON. Values are escaped, so users' text cannot forge a line.
 * Lines below LOG_WARNING are gathered and reach the descriptor within 50 ms. */
#pragma once

#include "base/clock.h"
#include "base/status.h"

#include <stddef.h>

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR,
};

struct log_field {
    const char *name;
    const char *text; /* a NULL text leaves the field out */
    int64_t number;
    bool is_number;
};

#define LOG_TEXT(name, value) ((struct log_field){name, value, 0, false})
#define LOG_NUMBER(name, value) ((struct log_field){name, NULL, (int64_t)(value), true})

struct log;

struct log *log_open(int descriptor, enum log_level least, bool as_json, const struct clock *clock);
/* Both write what is still gathered. */
void log_flush(struct log *log);
void log_close(struct log *log);

void log_fields(struct log *log, enum log_level level, const char *message,
                const struct log_field *fields, size_t count);
PRINTF_LIKE(3) void log_message(struct log *log, enum log_level level, const char *format, ...);

#define log_event(log, level, message, ...)                                  \
    log_fields(log, level, message, (const struct log_field[]){__VA_ARGS__}, \
               COUNT_OF(((const struct log_field[]){__VA_ARGS__})))
