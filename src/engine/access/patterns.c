#include "engine/patterns.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define SEPARATORS ", \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* The end of the name that `text` starts with, or NULL. Dots alone would mean something else in
 * the path of a call to GitHub. */
static const char *after_name(const char *text)
{
    size_t size = strspn(text, NAME_CHARACTERS);
    return size > strspn(text, ".") ? text + size : NULL;
}

static bool take_id(const char *text, char id[GITHUB_ID_MAX_BYTES + 1])
{
    int64_t number = 0;
    return parse_count(text, &number) && text_copy(id, GITHUB_ID_MAX_BYTES + 1, text);
}

static bool take_name(const char *text, size_t size, struct pattern *pattern)
{
    if (size >= sizeof pattern->name)
        return false;
    for (size_t index = 0; index < size; index++)
        pattern->name[index] = (char)tolower((uint8_t)text[index]);
    return true;
}

static bool parse_owner(const char *text, const char *ending, struct pattern *pattern)
{
    const char *end = after_name(text);
    pattern->kind = PATTERN_OWNER;
    return end && strcmp(end, ending) == 0 && take_name(text, (size_t)(end - text), pattern);
}

static bool parse_repository(const char *text, struct pattern *pattern)
{
    const char *slash = after_name(text);
    const char *end = slash && *slash == '/' ? after_name(slash + 1) : NULL;
    pattern->kind = PATTERN_REPOSITORY;
    return end && !*end && take_name(text, strlen(text), pattern);
}

/* A claim that names an owner or a repository means the same as the shorter form. */
static bool parse_claim(const char *text, const char *value, struct pattern *pattern)
{
    if (text_after(text, "repository="))
        return parse_repository(value, pattern);
    if (text_after(text, "repository_owner="))
        return parse_owner(value, "", pattern);
    if (text_after(text, "repository_id=")) {
        pattern->kind = PATTERN_REPOSITORY;
        return take_id(value, pattern->ids.repository);
    }
    if (text_after(text, "repository_owner_id=")) {
        pattern->kind = PATTERN_OWNER;
        return take_id(value, pattern->ids.owner);
    }
    pattern->kind = PATTERN_CLAIM;
    return *value;
}

static bool parse(const char *text, struct pattern *pattern)
{
    const char *end = after_name(text);
    if (!end)
        return strcmp(text, "*") == 0;
    if (*end == '=')
        return parse_claim(text, end + 1, pattern);
    if (*end)
        return parse_owner(text, "/*", pattern) || parse_repository(text, pattern);
    pattern->kind = PATTERN_REPOSITORY;
    return take_id(text, pattern->ids.repository);
}

/* It has no name, since GitHub is not to be asked about it. */
static enum status parse_for_forge(const char *text, struct pattern *pattern, struct error *error)
{
    const char *rest = strchr(text, ':') + 1;
    struct pattern plain = {.kind = PATTERN_FORGE};
    bool is_understood =
        strcmp(rest, "*") == 0 || parse_owner(rest, "/*", &plain) || parse_repository(rest, &plain);
    *pattern = (struct pattern){.kind = plain.kind};
    if (is_understood && text_copy(pattern->text, sizeof pattern->text, text))
        return STATUS_OK;
    return fail(error, STATUS_INVALID,
                "'%.200s' must have owner/*, owner/name or * after its colon", text);
}

enum status pattern_parse(const char *text, struct pattern *pattern, struct error *error)
{
    if (is_of_forge(text))
        return fail(
            error, STATUS_INVALID,
            "'%.200s' has no place here: RUNNER_CACHE_SECRET admits every job of the runners "
            "that have it",
            text);
    *pattern = (struct pattern){.kind = PATTERN_ANY};
    if (text_copy(pattern->text, sizeof pattern->text, text) && parse(text, pattern))
        return STATUS_OK;
    return fail(error, STATUS_INVALID,
                "'%.200s' is not owner/*, owner/name, a numeric repository id, CLAIM=VALUE or *",
                text);
}

enum status pattern_parse_for_entries(const char *text, struct pattern *pattern,
                                      struct error *error)
{
    if (is_of_forge(text))
        return parse_for_forge(text, pattern, error);
    if (pattern_parse(text, pattern, error) == STATUS_OK && pattern->kind != PATTERN_CLAIM)
        return STATUS_OK;
    return fail(
        error, STATUS_INVALID,
        "'%.200s' is not owner/*, owner/name, a numeric repository id, repository_owner_id=ID or *",
        text);
}

static bool is_same_id(const char *wanted, const char *id)
{
    return *wanted && strcmp(wanted, id) == 0;
}

bool pattern_matches(const struct pattern *pattern, struct candidate candidate)
{
    if (is_of_forge(pattern->text)) {
        size_t size = strcspn(pattern->text, "*");
        return strncasecmp(candidate.repository, pattern->text, size) == 0 &&
               (pattern->text[size] || !candidate.repository[size]);
    }
    const struct github_ids *ids = &pattern->ids;
    switch (pattern->kind) {
    case PATTERN_OWNER:
        return is_same_id(ids->owner, candidate.owner);
    case PATTERN_REPOSITORY:
        /* A name does not follow its repository to another owner. */
        return is_same_id(ids->repository, candidate.repository) &&
               (!*ids->owner || !*candidate.owner || is_same_id(ids->owner, candidate.owner));
    case PATTERN_CLAIM: {
        const char *rest = claims_after(candidate.claims, pattern->text);
        return rest && !*rest;
    }
    default:
        return true;
    }
}

bool pattern_has_name(const struct pattern *pattern, const char *name)
{
    size_t size = strlen(pattern->name);
    return size > 0 && strncasecmp(name, pattern->name, size) == 0 &&
           (!name[size] || name[size] == '/');
}

bool pattern_covers(const struct pattern *pattern, struct candidate candidate)
{
    /* The slash keeps an owner named 123 from covering the repository with that id. */
    return pattern_matches(pattern, candidate) ||
           (pattern_has_name(pattern, candidate.repository) && strchr(candidate.repository, '/'));
}

void pattern_list_add(struct pattern_list *list, const struct pattern *pattern)
{
    list->items = reallocate(list->items, list->count + 1, sizeof *pattern);
    list->items[list->count++] = *pattern;
}

void pattern_list_free(struct pattern_list *list)
{
    free(list->items);
    *list = (struct pattern_list){0};
}

typedef enum status pattern_parser(const char *text, struct pattern *pattern, struct error *error);

static enum status parse_entries(char *entries, pattern_parser *parse_entry,
                                 struct pattern_list *list, struct error *error)
{
    bool says_none = false;
    bool says_more = false;
    char *rest = NULL;
    for (char *entry = strtok_r(entries, SEPARATORS, &rest); entry;
         entry = strtok_r(NULL, SEPARATORS, &rest)) {
        struct pattern pattern;
        if (strcasecmp(entry, "none") == 0) {
            says_none = true;
        } else if (parse_entry(entry, &pattern, error) == STATUS_OK) {
            says_more = true;
            pattern_list_add(list, &pattern);
        } else {
            return STATUS_INVALID;
        }
    }
    if (says_none && says_more)
        return fail(error, STATUS_INVALID, "'none' must stand alone");
    return STATUS_OK;
}

static enum status parse_list(enum setting_id id, const char *setting, struct pattern_list *list,
                              struct error *error)
{
    char *entries = duplicate_text(setting ? setting : "");
    enum status status = parse_entries(
        entries, id == SETTING_ALLOWED_REPOSITORIES ? pattern_parse : pattern_parse_for_entries,
        list, error);
    free(entries);
    return status == STATUS_OK
               ? status
               : fail(error, status, "%s: %s", setting_table[id].name, error->message);
}

enum status allow_list_parse(const char *setting, struct pattern_list *list, struct error *error)
{
    return parse_list(SETTING_ALLOWED_REPOSITORIES, setting, list, error);
}

enum status read_only_list_parse(const char *setting, struct pattern_list *list,
                                 struct error *error)
{
    return parse_list(SETTING_READ_ONLY_API_KEY_REPOSITORIES, setting, list, error);
}

bool allow_list_has_star(const char *setting)
{
    struct pattern_list list = {0};
    bool has_star = false;
    if (allow_list_parse(setting, &list, &(struct error){0}) == STATUS_OK)
        for (size_t index = 0; index < list.count; index++)
            has_star |= list.items[index].kind == PATTERN_ANY;
    pattern_list_free(&list);
    return has_star;
}
