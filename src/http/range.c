#include "http/range.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#define NO_NUMBER INT64_C(-1)

/* These pass over what they read, and any blanks after it. */
static bool take_word(const char **text, const char *word)
{
    if (strncasecmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    *text += strspn(*text, " \t");
    return true;
}

/* A number too large to hold is as good as the largest. */
static int64_t take_number(const char **text)
{
    if (!isdigit((unsigned char)**text))
        return NO_NUMBER;
    int64_t number = 0;
    for (; isdigit((unsigned char)**text); ++*text)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, **text - '0', &number))
            number = INT64_MAX;
    *text += strspn(*text, " \t");
    return number;
}

static bool take_bounds(const char **text, int64_t *first, int64_t *last)
{
    *first = take_number(text);
    if (!take_word(text, "-"))
        return false;
    *last = take_number(text);
    return *last == NO_NUMBER ? *first != NO_NUMBER : *first <= *last;
}

enum status range_parse(const char *header, int64_t size, struct range *range, struct error *error)
{
    const char *rest = header;
    int64_t first;
    int64_t last;
    if (!take_word(&rest, "bytes") || !take_word(&rest, "=") ||
        !take_bounds(&rest, &first, &last) || *rest)
        return fail(error, STATUS_INVALID,
                    "the range must be one of bytes=A-B, bytes=A- and bytes=-N, not \"%s\"",
                    header);

    if (first == NO_NUMBER) {
        first = last < size ? size - last : 0;
        last = NO_NUMBER;
    }
    int64_t end = last == NO_NUMBER || last >= size ? size : last + 1;
    *range = first < end ? (struct range){first, end - first} : (struct range){0};
    return STATUS_OK;
}

enum status content_range_parse(const char *header, struct range *range, struct error *error)
{
    const char *rest = header;
    int64_t first;
    int64_t last;
    if (!take_word(&rest, "bytes") || !take_bounds(&rest, &first, &last) || first == NO_NUMBER ||
        last == NO_NUMBER || last == INT64_MAX || !take_word(&rest, "/") ||
        !(take_word(&rest, "*") || take_number(&rest) > last) || *rest)
        return fail(error, STATUS_INVALID, "Content-Range must be \"bytes A-B/*\", not \"%s\"",
                    header);

    *range = (struct range){first, last - first + 1};
    return STATUS_OK;
}
