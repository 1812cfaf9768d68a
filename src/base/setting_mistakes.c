#include "base/setting_mistakes.h"

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

#include <regex.h>
#include <stdlib.h>

static const struct mistake {
    const char *pattern;
    bool spares_secrets; /* a password might look so */
    const char *message;
} mistakes[] = {
    {"[[:blank:]]#[[:blank:]]", false, "a comment follows the value: give it a line of its own"},
    {"[[:blank:]]#", true, "a comment follows the value: give it a line of its own"},
    {"\\$[{(][A-Z_]{2}[A-Z0-9_]*(:?[-?][^}]*)?[})]|^\\$[A-Z_]{3,}(/|$)|^\\$\\(.+ .+\\)$", false,
     "a variable or command in the value was not expanded: write out what it stands for"},
    {"^(null|undefined|<nil>|<no value>)$", false,
     "the value is what a template prints when it has none: give one, or leave it empty"},
    {"^(\"|'|“|‘)|(\"|'|”|’)$", true, "the value has a stray or curly quote: take it out"},
    {"^=", true, "the value starts with a second =: take it out"},
};

static bool matches(const char *text, const char *pattern)
{
    regex_t compiled;
    int result = regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB);
    REQUIRE(result == 0);
    result = regexec(&compiled, text, 0, NULL, 0);
    regfree(&compiled);
    return result == 0;
}

/* Whoever writes a budget of 500 means gigabytes, and would see every entry evicted. */
static bool lacks_unit(const char *size)
{
    char *end = NULL;
    double bytes = strtod(size, &end);
    return !*end && bytes > 0 && bytes < MIB;
}

/* NULL if there is none. */
static const char *find_mistake(const struct setting *setting, const char *text)
{
    if (setting->kind == KIND_PRESENCE)
        return NULL;
    for (size_t index = 0; index < COUNT_OF(mistakes); index++) {
        const struct mistake *mistake = &mistakes[index];
        if (!(mistake->spares_secrets && setting->kind == KIND_SECRET) &&
            matches(text, mistake->pattern))
            return mistake->message;
    }
    /* Amazon's tools do expand it, so it may be in the environment for their sake. */
    if (setting->kind == KIND_TEXT && text_after(text, "~/") && !text_after(setting->name, "AWS_"))
        return "the ~ was not expanded: write the whole path";
    if (setting->kind == KIND_SIZE && lacks_unit(text))
        return "a size under a mebibyte needs a unit, as in 500GB, 500MiB or 500B";
    if (setting->kind == KIND_COUNT && matches(text, "^[0-9]+\\.000$"))
        return "write the number with no thousands separator";
    if (setting->kind == KIND_COUNT && text_after(text, "tcp://"))
        return "Kubernetes sets this for a Service with that name: set it yourself, or give the "
               "pod enableServiceLinks: false";
    return NULL;
}

enum status setting_check_for_mistakes(const struct setting *setting, const char *value,
                                       struct error *error)
{
    char *copy = duplicate_text(value);
    const char *mistake = find_mistake(setting, setting_unwrap(copy));
    free(copy);
    return mistake ? fail(error, STATUS_INVALID, "%s: %s", setting->name, mistake) : STATUS_OK;
}
