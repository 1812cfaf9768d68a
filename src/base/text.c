#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <xxhash.h>

static bool is_continuation(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

size_t utf8_character_size(const char *text, size_t available)
{
    static const uint32_t least_of_size[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = (uint8_t)text[0];
    if (first < 0x80)
        return first ? 1 : 0;
    size_t size = 2 + (first >= 0xe0) + (first >= 0xf0);
    if (first < 0xc0 || first > 0xf4 || size > available)
        return 0;
    uint32_t code = first & (0x7fU >> size);
    for (size_t index = 1; index < size; index++) {
        if (!is_continuation(text[index]))
            return 0;
        code = code << 6 | ((uint8_t)text[index] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least_of_size[size] || code > 0x10ffff || is_surrogate ? 0 : size;
}

static void drop_broken_last_character(char *text, size_t size)
{
    size_t last = size ? size - 1 : 0;
    while (last > 0 && size - last < 4 && is_continuation(text[last]))
        last--;
    if (utf8_character_size(text + last, size - last) == 0)
        text[last] = '\0';
}

bool text_copy(char *destination, size_t capacity, const char *text)
{
    size_t size = strnlen(text, capacity - 1);
    bool is_whole = text[size] == '\0';
    memmove(destination, text, size);
    destination[size] = '\0';
    if (!is_whole)
        drop_broken_last_character(destination, size);
    return is_whole;
}

bool text_format(char *destination, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(destination, capacity, format, arguments);
    va_end(arguments);
    REQUIRE(size >= 0);

    bool is_whole = (size_t)size < capacity;
    if (!is_whole)
        drop_broken_last_character(destination, capacity - 1);
    return is_whole;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

void word_set_add(struct buffer *set, const char *word)
{
    /* Two spaces in a row would put the empty word in the set. */
    buffer_format(set, "%s%s ", set->size == 0 ? " " : "", word);
}

bool word_set_has(const char *set, const char *word)
{
    size_t size = strlen(word);
    for (const char *space = set; space && (space = strchr(space, ' ')); space++)
        if (strncmp(space + 1, word, size) == 0 && space[1 + size] == ' ')
            return size > 0;
    return !set;
}

bool text_matches(const char *text, const char *pattern)
{
    /* After a mismatch, only the latest star needs to take one more byte. */
    const char *after_star = NULL;
    const char *star_end = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++star_end;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

char *text_trim(char *text)
{
    while (isspace((uint8_t)*text))
        text++;
    char *end = text + strlen(text);
    while (end > text && isspace((uint8_t)end[-1]))
        *--end = '\0';
    return text;
}

bool text_is_valid(struct bytes text)
{
    const char *data = text.data;
    for (size_t position = 0; position < text.size;) {
        size_t size = utf8_character_size(data + position, text.size - position);
        if (size == 0)
            return false;
        position += size;
    }
    return true;
}

uint32_t text_hash(const char *text)
{
    return (uint32_t)XXH3_64bits(text, strlen(text));
}

bool parse_count(const char *text, int64_t *value)
{
    int64_t count = 0;
    do {
        if (!isdigit((uint8_t)*text) || __builtin_mul_overflow(count, 10, &count) ||
            __builtin_add_overflow(count, *text - '0', &count))
            return false;
    } while (*++text);
    *value = count;
    return true;
}

void time_format(int64_t milliseconds, char text[TIME_TEXT_BYTES])
{
    int64_t since_epoch = milliseconds > 0 ? milliseconds : 0;
    time_t seconds = since_epoch / 1000;
    struct tm parts;
    size_t size = strftime(text, TIME_TEXT_BYTES, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    text_format(text + size, TIME_TEXT_BYTES - size, ".%03dZ", (int)(since_epoch % 1000));
}

bool time_parse(const char *text, int64_t *milliseconds)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return false;
    int64_t fraction_ms = 0;
    if (*rest == '.') {
        for (int64_t weight = 100; isdigit((uint8_t)rest[1]); weight /= 10)
            fraction_ms += (*++rest - '0') * weight;
        rest++;
    }
    struct tm zone = {0};
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return false;
    *milliseconds = ((int64_t)timegm(&parts) - zone.tm_gmtoff) * 1000 + fraction_ms;
    return true;
}
