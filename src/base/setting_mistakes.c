#include "base/setting_mistakes.h"

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

#include <regex.h>
#include <stdlib.h>

/* Amazon's variables are left out: they may be in the environment for its own tools, which expand
 * more than we do. */
#define PATH_SETTINGS "^(DATA_DIR|(TLS|RULES).*_FILE|.*_PATH|.*_ACCOUNT_KEY|GOOGLE_.*)$"
#define NOT_EXPANDED \
    "a variable or command in the value was not expanded: write out what it stands for"
#define HAS_COMMENT "a comment follows the value: give it a line of its own"

/* The patterns are extended regular expressions. No message repeats the value, which may be secret.
 */
static const struct mistake {
    const char *pattern;
    const char *message;
    const char *settings; /* a pattern of their names, or NULL for all */
    bool spares_secrets;  /* a password might look so */
} mistakes[] = {
    {.pattern = "[[:blank:]]#[[:blank:]]", HAS_COMMENT},
    {"[[:blank:]]#", HAS_COMMENT, .spares_secrets = true},
    {.pattern = "\\$[{(][A-Z_]{2}[A-Z0-9_]*(:?[-?][^}]*)?[})]", NOT_EXPANDED},
    {.pattern = "^\\$([A-Z_]{3}[A-Z0-9_]*(/|$)|\\(.+ .+\\)$|\\{[[:alnum:]_]+\\}$)", NOT_EXPANDED},
    {.pattern = "\\{\\{ *[.[:alpha:]][^}]*\\}\\}", NOT_EXPANDED},
    {.pattern = "^(null|undefined|<nil>|<no value>)$",
     "the value is what a template prints when it has none: give one, or leave it empty"},
    {.pattern = "^<[[:alpha:] _-]+>$", "the value is a placeholder: put your own in its place"},
    {"^(\"|'|“|‘)|(\"|'|”|’)$", "the value has a stray or curly quote: take it out",
     .spares_secrets = true},
    {"^=", "the value starts with a second =: take it out", .spares_secrets = true},

    {"^(\\$|%[[:alpha:]_]+%)", NOT_EXPANDED, .settings = PATH_SETTINGS},
    {"^~(/|$)", "the ~ was not expanded: write the whole path", .settings = PATH_SETTINGS},
    {"-----BEGIN |^\\{", "give the path of a file, not what is in it", .settings = PATH_SETTINGS},
    {"^(s3|gs|az)://",
     "this takes a folder. For a bucket, set STORAGE_DRIVER and that driver's settings",
     .settings = "^(DATA_DIR|STORAGE_FILESYSTEM_PATH)$"},
    {"^([[:alnum:]]+://|file:|sqlite:|:memory:)", "give a plain path on this machine, not a URL",
     .settings = PATH_SETTINGS},
    {"^[[:alpha:]]:\\\\|:/",
     "give the path as the server sees it: in a container, the part after the colon of its mount",
     .settings = PATH_SETTINGS},
    {"^(/var)?/run/secrets/",
     "this is the path of a file: put it in the same name followed by _FILE",
     .settings = "(API_KEY|_SECRET|_TOKEN|_PASSWORD|_URL|_ACCESS_KEY(_ID)?|_STRING)$"},

    {"^[0-9]{2,5}$", "this takes an address such as 0.0.0.0, and the port goes in PORT",
     .settings = "^HOST$"},
    {"^[^:/,]+:[0-9]+$", "the port goes in DB_POSTGRES_PORT", .settings = "^DB_POSTGRES_HOST$"},
    {"^[0-9.:]*:[0-9]+$|^[0-9]+/tcp$", "give one number: in a container, the port inside it",
     .settings = "PORT$"},
    {"^token\\.actions\\.", "GitHub's issuers start with https://",
     .settings = "^ACTIONS_TOKEN_ISSUER$"},
};

static void compile(regex_t *compiled, const char *pattern)
{
    int result = regcomp(compiled, pattern, REG_EXTENDED | REG_NOSUB);
    REQUIRE(result == 0);
}

static bool matches(const regex_t *compiled, const char *text)
{
    return regexec(compiled, text, 0, NULL, 0) == 0;
}

/* Compiling a pattern costs far more than matching it, so each is tried on all values at once. */
static enum status check_for(const struct mistake *mistake, const char *const texts[SETTING_COUNT],
                             struct error *error)
{
    regex_t names;
    regex_t pattern;
    compile(&names, mistake->settings ? mistake->settings : ".");
    compile(&pattern, mistake->pattern);

    enum status status = STATUS_OK;
    for (size_t id = 0; id < SETTING_COUNT && status == STATUS_OK; id++) {
        const struct setting *setting = &setting_table[id];
        if (texts[id] && !(mistake->spares_secrets && setting->kind == KIND_SECRET) &&
            matches(&names, setting->name) && matches(&pattern, texts[id]))
            status = fail(error, STATUS_INVALID, "%s: %s", setting->name, mistake->message);
    }
    regfree(&names);
    regfree(&pattern);
    return status;
}

/* Whoever writes a budget of 500 means gigabytes, and would see every entry evicted. */
static bool lacks_unit(const char *size)
{
    char *end = NULL;
    double bytes = strtod(size, &end);
    return !*end && bytes > 0 && bytes < MIB;
}

static enum status check_number(const struct setting *setting, const char *text,
                                struct error *error)
{
    const size_t digits = strspn(text, "0123456789");
    const char *message = NULL;
    if (setting->kind == KIND_SIZE && lacks_unit(text))
        message = "a size under a mebibyte needs a unit, as in 500GB, 500MiB or 500B";
    else if (setting->kind == KIND_COUNT && digits > 0 && strcmp(text + digits, ".000") == 0)
        message = "write the number with no thousands separator";
    else if (setting->kind == KIND_COUNT && text_after(text, "tcp://"))
        message = "Kubernetes sets this for a Service with that name: set it yourself, or give the "
                  "pod enableServiceLinks: false";
    return message ? fail(error, STATUS_INVALID, "%s: %s", setting->name, message) : STATUS_OK;
}

enum status settings_check_for_mistakes(const char *const values[SETTING_COUNT],
                                        struct error *error)
{
    char *copies[SETTING_COUNT] = {NULL};
    const char *texts[SETTING_COUNT] = {NULL};
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        if (values[id]) {
            copies[id] = duplicate_text(values[id]);
            texts[id] = setting_unwrap(copies[id]);
        }
    }

    enum status status = STATUS_OK;
    for (size_t index = 0; index < COUNT_OF(mistakes) && status == STATUS_OK; index++)
        status = check_for(&mistakes[index], texts, error);
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        if (texts[id] && status == STATUS_OK)
            status = check_number(&setting_table[id], texts[id], error);
        free(copies[id]);
    }
    return status;
}
