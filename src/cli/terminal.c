#include "cli/terminal.h"

#include "base/clock.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    VERSION_SHOWN_BYTES = 12,
    COLUMN_GAP = 2,
};

struct phrase phrase_of_size(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= KIB - 0.05; unit++)
        amount /= KIB;
    struct phrase phrase;
    text_format(phrase.text, sizeof phrase.text, "%.*f %s", unit > 0, amount, units[unit]);
    return phrase;
}

struct phrase phrase_of_age(int64_t time)
{
    static const struct {
        const char *name;
        int64_t milliseconds;
    } units[] = {{"day", DAY_MS}, {"hour", HOUR_MS}, {"minute", MINUTE_MS}, {"second", SECOND_MS}};
    if (time == 0)
        return (struct phrase){"never"};

    int64_t age = clock_now(&(struct clock){0}) - time;
    struct phrase phrase = {"just now"};
    for (size_t unit = 0; unit < COUNT_OF(units); unit++) {
        int64_t count = age / units[unit].milliseconds;
        if (count >= 2) {
            text_format(phrase.text, sizeof phrase.text, "%" PRId64 " %ss ago", count,
                        units[unit].name);
            break;
        }
    }
    return phrase;
}

struct phrase phrase_of_count(int64_t count)
{
    struct phrase phrase;
    struct buffer text = buffer_over(phrase.text, sizeof phrase.text);
    int64_t group = 1;
    while (count / group >= 1000)
        group *= 1000;
    buffer_append_number(&text, count / group);
    while ((group /= 1000) > 0)
        buffer_format(&text, ",%03" PRId64, count / group % 1000);
    return phrase;
}

struct phrase phrase_of_entries(int64_t count)
{
    struct phrase phrase;
    text_format(phrase.text, sizeof phrase.text, "%s %s", phrase_of_count(count).text,
                count == 1 ? "entry" : "entries");
    return phrase;
}

struct phrase phrase_of_hit_rate(const json_t *totals)
{
    int64_t hits = number_in(totals, "hits");
    int64_t lookups = hits + number_in(totals, "misses");
    struct phrase phrase = {""};
    if (lookups == 0)
        return phrase;
    /* Rounding must not make it look as if every lookup hit, or none. */
    int64_t tenths = (1000 * hits + lookups / 2) / lookups;
    if (hits > 0 && hits < lookups)
        tenths = MAX(1, MIN(tenths, 999));
    text_format(phrase.text, sizeof phrase.text, "%g%%", (double)tenths / 10);
    return phrase;
}

void buffer_append_printable(struct buffer *buffer, const char *text)
{
    for (const uint8_t *next = (const uint8_t *)text; *next; next++) {
        bool starts_high_control = next[0] == 0xc2 && next[1] >= 0x80 && next[1] < 0xa0;
        if (starts_high_control)
            next++;
        if (starts_high_control || *next < ' ' || *next == 0x7f)
            buffer_format(buffer, "\\x%02x", *next);
        else
            buffer_append(buffer, next, 1);
    }
}

void print_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *text = json_vsprintf(format, arguments);
    va_end(arguments);

    struct buffer line = buffer_with_limit(SIZE_MAX);
    buffer_append_printable(&line, text ? json_string_value(text) : "");
    puts(buffer_text(&line));
    buffer_free(&line);
    json_decref(text);
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

int64_t number_in(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

const char *text_in(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

const char *repository_in(const json_t *object)
{
    const char *name = text_in(object, "repository");
    return *name ? name : text_in(object, "repoId");
}

static struct phrase phrase_of_member(const struct column *column, const json_t *row)
{
    if (column->kind == COLUMN_HIT_RATE)
        return phrase_of_hit_rate(row);
    int64_t number = number_in(row, column->member);
    if (column->kind == COLUMN_COUNT)
        return phrase_of_count(number);
    if (column->kind == COLUMN_SIZE)
        return phrase_of_size(number);
    if (column->kind == COLUMN_AGE)
        return phrase_of_age(number);
    struct phrase version;
    text_copy(version.text, VERSION_SHOWN_BYTES + 1, text_in(row, column->member));
    return version;
}

/* GitHub's ids are numbers and other issuers' have a colon, but an own token's may be owner/name.
 */
static void append_repository(struct buffer *cell, const json_t *row)
{
    const char *id = text_in(row, "repoId");
    buffer_append_printable(cell, repository_in(row));
    if (strchr(id, '/') && !strchr(id, ':'))
        buffer_append_text(cell, " (own token)");
}

/* A NULL row gives the heading. */
static void fill_cell(struct buffer *cell, const struct column *column, const json_t *row)
{
    buffer_clear(cell);
    if (!row)
        buffer_append_text(cell, column->heading);
    else if (column->kind == COLUMN_REPOSITORY)
        append_repository(cell, row);
    else if (column->kind == COLUMN_TEXT || column->kind == COLUMN_ID)
        buffer_append_printable(cell, text_in(row, column->member));
    else
        buffer_append_printable(cell, phrase_of_member(column, row).text);
    if (cell->size == 0)
        buffer_append_text(cell, "-");
}

static int characters_in(const struct buffer *cell)
{
    int count = 0;
    for (size_t index = 0; index < cell->size; index++)
        count += (cell->data[index] & 0xc0) != 0x80;
    return count;
}

static void print_row(const struct column *columns, size_t column_count, const int *widths,
                      const json_t *row, struct buffer *cell)
{
    for (size_t index = 0; index < column_count; index++) {
        enum column_kind kind = columns[index].kind;
        fill_cell(cell, &columns[index], row);
        int padding = widths[index] - characters_in(cell);
        bool is_number = kind == COLUMN_ID || kind == COLUMN_COUNT || kind == COLUMN_SIZE ||
                         kind == COLUMN_HIT_RATE;
        int before = is_number ? padding : 0;
        int after = index + 1 < column_count ? padding - before + COLUMN_GAP : 0;
        printf("%*s%s%*s", before, "", buffer_text(cell), after, "");
    }
    putchar('\n');
}

void print_table(const struct column *columns, size_t column_count, const json_t *rows)
{
    int *widths = allocate(column_count * sizeof *widths);
    struct buffer cell = buffer_with_limit(SIZE_MAX);
    /* One past the last row is NULL, and so the heading. */
    for (size_t row = 0; row <= json_array_size(rows); row++) {
        for (size_t index = 0; index < column_count; index++) {
            fill_cell(&cell, &columns[index], json_array_get(rows, row));
            if (characters_in(&cell) > widths[index])
                widths[index] = characters_in(&cell);
        }
    }
    print_row(columns, column_count, widths, NULL, &cell);
    for (size_t row = 0; row < json_array_size(rows); row++)
        print_row(columns, column_count, widths, json_array_get(rows, row), &cell);
    buffer_free(&cell);
    free(widths);
}
