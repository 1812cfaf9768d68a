/* Every entry but the star comes down to one claim that must have one value. */
#include "auth/allow_list.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <strings.h>

#define SEPARATORS ", \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

struct rule {
    const char *claim;
    const char *value;
};

struct allow_list {
    char *text; /* the rules point into it */
    bool admits_all;
    struct rule *rules;
    size_t rule_count;
};

/* Cuts the entry up only if it is understood. */
static bool parse_rule(char *entry, struct rule *rule)
{
    int64_t number = 0;
    if (parse_count(entry, &number)) {
        *rule = (struct rule){"repository_id", entry};
        return true;
    }
    char *separator = entry + strspn(entry, NAME_CHARACTERS);
    if (separator == entry || !separator[0] || !separator[1])
        return false;
    const char *rest = separator + 1;
    if (*separator == '=') {
        *separator = '\0';
        *rule = (struct rule){entry, rest};
        return true;
    }
    if (strcmp(separator, "/*") == 0) {
        *separator = '\0';
        *rule = (struct rule){"repository_owner", entry};
        return true;
    }
    *rule = (struct rule){"repository", entry};
    return *separator == '/' && rest[strspn(rest, NAME_CHARACTERS)] == '\0';
}

static enum status parse_entries(struct allow_list *list, struct error *error)
{
    bool says_none = false;
    char *rest = NULL;
    for (char *entry = strtok_r(list->text, SEPARATORS, &rest); entry;
         entry = strtok_r(NULL, SEPARATORS, &rest)) {
        struct rule rule;
        if (strcmp(entry, "*") == 0) {
            list->admits_all = true;
        } else if (strcasecmp(entry, "none") == 0) {
            says_none = true;
        } else if (parse_rule(entry, &rule)) {
            list->rules = reallocate(list->rules, list->rule_count + 1, sizeof rule);
            list->rules[list->rule_count++] = rule;
        } else {
            return fail(error, STATUS_INVALID,
                        "ALLOWED_REPOSITORIES: '%s' is not owner/*, owner/name, a numeric "
                        "repository id, CLAIM=VALUE, * or none",
                        entry);
        }
    }
    if (says_none && (list->admits_all || list->rule_count > 0))
        return fail(error, STATUS_INVALID, "ALLOWED_REPOSITORIES: 'none' must stand alone");
    return STATUS_OK;
}

enum status allow_list_parse(const char *setting, struct allow_list **list, struct error *error)
{
    struct allow_list *parsed = allocate(sizeof *parsed);
    parsed->text = duplicate_text(setting ? setting : "");
    enum status status = parse_entries(parsed, error);
    if (status != STATUS_OK) {
        allow_list_free(parsed);
        return status;
    }
    *list = parsed;
    return STATUS_OK;
}

void allow_list_free(struct allow_list *list)
{
    free(list->rules);
    free(list->text);
    free(list);
}

bool allow_list_has_star(const char *setting)
{
    struct allow_list *list = NULL;
    if (allow_list_parse(setting, &list, &(struct error){0}) != STATUS_OK)
        return false;
    bool has_star = list->admits_all;
    allow_list_free(list);
    return has_star;
}

static bool matches(struct rule rule, const json_t *facts)
{
    bool is_name =
        strcmp(rule.claim, "repository") == 0 || strcmp(rule.claim, "repository_owner") == 0;
    const char *value = member_text(facts, rule.claim);
    return (is_name ? strcasecmp(value, rule.value) : strcmp(value, rule.value)) == 0;
}

static enum status refuse(const json_t *facts, struct error *error)
{
    static const struct {
        const char *before;
        const char *claim;
        const char *after;
    } forms[] = {
        {"", "repository_owner", "/*"}, {"", "repository", ""},
        {"", "repository_id", ""},      {"repository_owner_id=", "repository_owner_id", ""},
        {"owner_id=", "owner_id", ""},
    };
    char space[ERROR_MESSAGE_BYTES];
    struct buffer entries = buffer_over(space, sizeof space);
    for (size_t index = 0; index < COUNT_OF(forms); index++) {
        const char *value = member_text(facts, forms[index].claim);
        if (*value) {
            buffer_format(&entries, "%s%s%s%s", entries.size ? ", " : "", forms[index].before,
                          value, forms[index].after);
        }
    }
    return fail(error, STATUS_DENIED,
                "this repository is not in ALLOWED_REPOSITORIES; any of these would admit it: %s",
                space);
}

enum status allow_list_check(const struct allow_list *list, const json_t *facts,
                             struct error *error)
{
    bool is_admitted = list->admits_all;
    for (size_t index = 0; index < list->rule_count && !is_admitted; index++)
        is_admitted = matches(list->rules[index], facts);
    return is_admitted ? STATUS_OK : refuse(facts, error);
}
