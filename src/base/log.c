/* Lines are collected in one buffer while a background thread writes out the other, so a request
 * waits for the descriptor only when the writer has fallen far behind. */
#include "base/log.h"

#include "base/files.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/worker.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    GATHER_MS = 25,
    GATHER_BYTES = 64 * KIB,
    USUAL_LINE_BYTES = 1 * KIB,
    MESSAGE_MAX_BYTES = 2 * KIB,
};

struct log {
    int descriptor;
    enum log_level least;
    bool as_json;
    const struct clock *clock;
    struct worker *writer;

    pthread_mutex_t writing_lock; /* taken first; keeps the lines in order */
    struct buffer writing;
    pthread_mutex_t gathered_lock;
    struct buffer gathered;
};

struct event {
    enum log_level level;
    const char *message;
    const struct log_field *fields;
    size_t field_count;
    char time[TIME_TEXT_BYTES];
};

static const char *const level_names[] = {
    [LOG_DEBUG] = "debug",
    [LOG_INFO] = "info",
    [LOG_WARNING] = "warning",
    [LOG_ERROR] = "error",
};

void log_flush(struct log *log)
{
    pthread_mutex_lock(&log->writing_lock);
    pthread_mutex_lock(&log->gathered_lock);
    struct buffer lines = log->gathered;
    log->gathered = log->writing;
    pthread_mutex_unlock(&log->gathered_lock);

    /* There is nowhere to report that the log failed. */
    (void)!write_fully(log->descriptor, buffer_bytes(&lines));
    buffer_clear(&lines);
    log->writing = lines;
    pthread_mutex_unlock(&log->writing_lock);
}

static bool write_gathered(void *context)
{
    struct log *log = context;
    pthread_mutex_lock(&log->gathered_lock);
    bool has_lines = log->gathered.size > 0;
    pthread_mutex_unlock(&log->gathered_lock);
    if (has_lines) {
        sleep_ms(GATHER_MS);
        log_flush(log);
    }
    return false;
}

struct log *log_open(int descriptor, enum log_level least, bool as_json, const struct clock *clock)
{
    struct log *log = allocate(sizeof *log);
    log->descriptor = descriptor;
    log->least = least;
    log->as_json = as_json;
    log->clock = clock;
    log->writing = log->gathered = buffer_with_limit(SIZE_MAX);
    pthread_mutex_init(&log->writing_lock, NULL);
    pthread_mutex_init(&log->gathered_lock, NULL);
    log->writer = worker_start("log", write_gathered, log, HOUR_MS);
    return log;
}

void log_close(struct log *log)
{
    worker_stop(log->writer);
    log_flush(log);
    buffer_free(&log->writing);
    buffer_free(&log->gathered);
    pthread_mutex_destroy(&log->writing_lock);
    pthread_mutex_destroy(&log->gathered_lock);
    free(log);
}

/* As it is if all is printable ASCII, else quoted. A value must also be one word. */
static void append_readable(struct buffer *line, const char *text, bool is_value)
{
    const char *end = text;
    while (*end >= ' ' && *end <= '~' && !(is_value && (*end == ' ' || *end == '"')))
        end++;
    if (*end || end == text)
        buffer_append_json_string(line, text);
    else
        buffer_append(line, text, (size_t)(end - text));
}

static void append_field(struct buffer *line, const struct log_field *field, bool as_json)
{
    buffer_append_text(line, as_json ? ",\"" : " ");
    buffer_append_text(line, field->name);
    buffer_append_text(line, as_json ? "\":" : "=");
    if (field->is_number)
        buffer_append_number(line, field->number);
    else if (as_json)
        buffer_append_json_string(line, field->text);
    else
        append_readable(line, field->text, true);
}

static void append_event(struct buffer *line, const struct event *event, bool as_json)
{
    if (as_json) {
        buffer_append_text(line, "{\"time\":");
        buffer_append_json_string(line, event->time);
        append_field(line, &LOG_TEXT("level", level_names[event->level]), true);
        append_field(line, &LOG_TEXT("message", event->message), true);
    } else {
        buffer_append_text(line, event->time);
        buffer_append_text(line, " ");
        buffer_append_text(line, level_names[event->level]);
        buffer_append_text(line, " ");
        append_readable(line, event->message, false);
    }
    for (size_t index = 0; index < event->field_count; index++)
        if (event->fields[index].is_number || event->fields[index].text)
            append_field(line, &event->fields[index], as_json);
    buffer_append_text(line, as_json ? "}\n" : "\n");
}

void log_fields(struct log *log, enum log_level level, const char *message,
                const struct log_field *fields, size_t count)
{
    if (level < log->least)
        return;
    struct event event = {level, message, fields, count, ""};
    time_format(clock_now(log->clock), event.time);
    char space[USUAL_LINE_BYTES];
    struct buffer line = buffer_over(space, sizeof space);
    append_event(&line, &event, log->as_json);

    pthread_mutex_lock(&log->gathered_lock);
    bool is_first = log->gathered.size == 0;
    if (line.overflowed)
        append_event(&log->gathered, &event, log->as_json);
    else
        buffer_append(&log->gathered, line.data, line.size);
    bool is_full = log->gathered.size >= GATHER_BYTES;
    pthread_mutex_unlock(&log->gathered_lock);

    if (is_full || level >= LOG_WARNING)
        log_flush(log);
    else if (is_first)
        worker_wake(log->writer);
}

void log_message(struct log *log, enum log_level level, const char *format, ...)
{
    if (level < log->least)
        return;
    char message[MESSAGE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_fields(log, level, message, NULL, 0);
}
