#include "cli/misnamed.h"

#include "base/text.h"

#include <ctype.h>

enum {
    NAME_MAX_BYTES = 80,
    /* A shorter name is too easily like another program's. */
    LONG_NAME_BYTES = 12,
    MOST_TYPOS = 2,
};

/* What other programs call a setting. */
static const char *const foreign_names[SETTING_COUNT] = {
    [SETTING_DB_POSTGRES_URL] = "DATABASE_URL",
    [SETTING_VALKEY_URL] = "REDIS_URL",
    [SETTING_STORAGE_S3_BUCKET] = "S3_BUCKET",
};

static bool differ_little(const char *one, const char *other, int typos)
{
    while (*one && toupper((uint8_t)*one) == *other)
        one++, other++;
    if (!*one && !*other)
        return true;
    return typos > 0 && ((*one && differ_little(one + 1, other, typos - 1)) ||
                         (*other && differ_little(one, other + 1, typos - 1)) ||
                         (*one && *other && differ_little(one + 1, other + 1, typos - 1)));
}

/* As CACHE_MAX_SIZE_BYTES is to CACHE_MAX_SIZE. */
static bool adds_one_word(const char *longer, const char *shorter)
{
    const char *rest = text_after(longer, shorter);
    return rest && strlen(shorter) >= LONG_NAME_BYTES && strrchr(longer, '_') == rest;
}

static bool resembles(const char *name, const char *setting)
{
    /* An env file may put "export", blanks or a byte order mark before a name. */
    for (const char *next = name; *next; next++)
        if (isalpha((uint8_t)next[1]) && (isblank((uint8_t)*next) || !isascii(*next)))
            name = next + 1;
    const char *rest = text_after(name, setting);
    return (rest && *rest == ' ') ||
           differ_little(name, setting, strlen(setting) >= LONG_NAME_BYTES ? MOST_TYPOS : 0) ||
           adds_one_word(name, setting) || adds_one_word(setting, name);
}

/* The setting that is missing for it, or NULL. */
static const char *meant_by(const struct settings *settings, const char *name)
{
    const char *meant = NULL;
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        const char *rest = text_after(name, setting_table[id].name);
        if (rest && (!*rest || (setting_table[id].kind == KIND_SECRET && !strcmp(rest, "_FILE"))))
            return NULL;
        bool is_foreign = foreign_names[id] && strcmp(name, foreign_names[id]) == 0;
        if (!meant && !settings->given[id] &&
            (is_foreign || resembles(name, setting_table[id].name)))
            meant = setting_table[id].name;
    }
    return meant;
}

void misnamed_variables_report(const struct runtime *runtime, const char *const *environment)
{
    for (; *environment; environment++) {
        char name[NAME_MAX_BYTES];
        text_format(name, sizeof name, "%.*s", (int)strcspn(*environment, "="), *environment);
        const char *meant = meant_by(runtime->settings, name);
        if (meant)
            log_event(runtime->log, LOG_WARNING, "ignoring a variable that is not a setting",
                      LOG_TEXT("name", name), LOG_TEXT("perhaps_meant", meant));
    }
}
