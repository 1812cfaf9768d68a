/* One setting's value: from text as people write it, and back. */
#include "base/settings.h"

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#define WORDS_FOR_OFF "false, no, off, 0"

const struct setting setting_table[SETTING_COUNT] = {
#define SETTING_ROW(group, name, field, kind, ...) \
    {group, #name, KIND_##kind, offsetof(struct settings, field), __VA_ARGS__},
    SETTINGS(SETTING_ROW)
#undef SETTING_ROW
};

/* Whether `word` is one of `words`, which are separated by ", ". */
static bool is_among(const char *word, const char *words)
{
    while (*words) {
        size_t size = strcspn(words, ",");
        if (strncasecmp(word, words, size) == 0 && word[size] == '\0')
            return true;
        words += size + strspn(words + size, ", ");
    }
    return false;
}

/* K, M, G, T and P count in thousands, and with an i in 1024s. A final B changes nothing. */
static const char *apply_unit(const char *unit, long double *number)
{
    static const char prefixes[] = "kmgtp";
    const char *prefix = *unit ? strchr(prefixes, tolower((uint8_t)*unit)) : NULL;
    if (prefix) {
        bool is_binary = tolower((uint8_t)unit[1]) == 'i';
        *number = roundl(*number * powl(is_binary ? 1024 : 1000, prefix - prefixes + 1));
        unit += 1 + is_binary;
    }
    return unit + (tolower((uint8_t)*unit) == 'b');
}

/* Takes exponents too, since Helm prints a large integer as 1.073741824e+11. */
static enum status parse_number(const struct setting *setting, const char *text, void *field,
                                struct error *error)
{
    char *end = NULL;
    long double number = strtold(text, &end);
    bool is_decimal = end > text && text + strspn(text, "0123456789.eE+-") >= end;
    const char *rest = end + strspn(end, " ");
    if (setting->kind == KIND_SIZE)
        rest = apply_unit(rest, &number);
    bool is_whole = setting->kind == KIND_FRACTION || number == floorl(number);
    if (!is_decimal || *rest || !is_whole) {
        static const char *const expected[] = {
            [KIND_COUNT] = "a whole number",
            [KIND_SIZE] = "a size, such as 1073741824, 500GiB or 2TB",
            [KIND_FRACTION] = "a number",
        };
        return fail(error, STATUS_INVALID, "'%s' is not %s", text, expected[setting->kind]);
    }
    int64_t most = setting->most ? setting->most : GIB * GIB;
    if (number < setting->least && setting->name && !setting->most) {
        return fail(error, STATUS_INVALID,
                    "'%s' is less than %" PRId64 ": for the default, leave it unset", text,
                    setting->least);
    }
    if (number < setting->least || number > most) {
        return fail(error, STATUS_INVALID, "'%s' is not from %" PRId64 " to %" PRId64, text,
                    setting->least, most);
    }
    if (setting->kind == KIND_FRACTION)
        *(double *)field = (double)number;
    else
        *(int64_t *)field = (int64_t)number;
    return STATUS_OK;
}

enum status size_parse(const char *text, int64_t *bytes, struct error *error)
{
    return parse_number(&(struct setting){.kind = KIND_SIZE, .least = 1}, text, bytes, error);
}

static enum status parse_flag(const char *text, bool *field, struct error *error)
{
    *field = is_among(text, "true, yes, on, 1");
    if (!*field && !is_among(text, WORDS_FOR_OFF))
        return fail(error, STATUS_INVALID, "'%s' is neither true nor false", text);
    return STATUS_OK;
}

static enum status tidy_choice(const struct setting *setting, char *text, struct error *error)
{
    if (!is_among(text, setting->choices))
        return fail(error, STATUS_INVALID, "'%s' is not one of: %s", text, setting->choices);
    for (; *text; text++)
        *text = (char)tolower((uint8_t)*text);
    return STATUS_OK;
}

/* The message does not repeat the URL, which may hold a password. */
static enum status tidy_url(const struct setting *setting, char *text, struct error *error)
{
    for (char *next = text; isalpha((uint8_t)*next); next++)
        *next = (char)tolower((uint8_t)*next);
    if (!text_after(text, "http://") && !text_after(text, "https://"))
        return fail(error, STATUS_INVALID, "the URL must start with http:// or https://");
    CURLU *url = curl_url();
    CURLUcode result = curl_url_set(url, CURLUPART_URL, text, 0);
    curl_url_cleanup(url);
    if (result != CURLUE_OK)
        return fail(error, STATUS_INVALID, "the URL is malformed: %s", curl_url_strerror(result));
    if (setting->is_whole_url)
        return STATUS_OK;
    if (strpbrk(text, "?#"))
        return fail(error, STATUS_INVALID, "paths are added to this URL, so it can have no ? or #");
    for (char *end = text + strlen(text); end[-1] == '/';)
        *--end = '\0';
    return STATUS_OK;
}

/* A text field borrows `text`, which may be changed. */
static enum status parse(const struct setting *setting, char *text, void *field,
                         struct error *error)
{
    enum status status = STATUS_OK;
    switch (setting->kind) {
    case KIND_COUNT:
    case KIND_SIZE:
    case KIND_FRACTION:
        return parse_number(setting, text, field, error);
    case KIND_FLAG:
        return parse_flag(text, field, error);
    case KIND_PRESENCE:
        *(bool *)field = !is_among(text, WORDS_FOR_OFF ", n, none, disabled");
        return STATUS_OK;
    case KIND_CHOICE:
        status = tidy_choice(setting, text, error);
        break;
    case KIND_URL:
        status = tidy_url(setting, text, error);
        break;
    case KIND_TEXT:
    case KIND_SECRET:
        break;
    }
    if (status == STATUS_OK)
        *(const char **)field = text;
    return status;
}

/* `docker run --env-file` passes on the quotes that a shell would take off. */
char *setting_unwrap(char *text)
{
    text = text_trim(text);
    size_t size = strlen(text);
    if (size < 2 || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + size - 1)
        return text;
    text[size - 1] = '\0';
    return text_trim(text + 1);
}

enum status settings_set(struct settings *settings, enum setting_id id, const char *value,
                         struct error *error)
{
    const struct setting *setting = &setting_table[id];
    char *owned = duplicate_text(value);
    char *text = setting_unwrap(owned);
    if (*text == '\0') {
        free(owned);
        return STATUS_OK;
    }
    if (parse(setting, text, (char *)settings + setting->offset, error) != STATUS_OK) {
        free(owned);
        return fail(error, STATUS_INVALID, "%s: %s", setting->name, error->message);
    }
    free(settings->owned[id]);
    settings->owned[id] = owned;
    settings->given[id] = true;
    return STATUS_OK;
}

static void append_url(const char *url, struct buffer *text)
{
    const char *host = strstr(url, "//") + 2;
    const char *at_sign = memrchr(host, '@', strcspn(host, "/"));
    if (at_sign) {
        buffer_format(text, "%.*s(hidden)", (int)(host - url), url);
        url = at_sign;
    }
    buffer_format(text, "%.*s", (int)strcspn(url, "?"), url);
}

void settings_append_value(const struct settings *settings, enum setting_id id, struct buffer *text)
{
    enum setting_kind kind = setting_table[id].kind;
    const void *field = (const char *)settings + setting_table[id].offset;
    if (kind == KIND_FLAG || kind == KIND_PRESENCE) {
        buffer_append_text(text, *(const bool *)field ? "true" : "false");
    } else if (kind == KIND_COUNT || kind == KIND_SIZE) {
        buffer_append_number(text, *(const int64_t *)field);
    } else if (kind == KIND_FRACTION) {
        buffer_format(text, "%g", *(const double *)field);
    } else {
        const char *value = *(const char *const *)field;
        if (value && kind == KIND_URL)
            append_url(value, text);
        else if (value)
            buffer_append_text(text, kind == KIND_SECRET ? "(hidden)" : value);
    }
}

void setting_append_flag(const struct setting *setting, struct buffer *text)
{
    buffer_append_text(text, "--");
    for (const char *next = setting->name; *next; next++) {
        char letter = (char)(*next == '_' ? '-' : tolower((uint8_t)*next));
        buffer_append(text, &letter, 1);
    }
}
