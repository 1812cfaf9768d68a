/* The patterns in use, and the ids that the database has for their names. */
#include "engine/access/names.h"

#include "base/memory.h"
#include "base/text.h"
#include "catalog/names.h"

#include <stdlib.h>

struct names *names_open(const struct runtime *runtime)
{
    struct names *names = allocate(sizeof *names);
    names->github = github_open(runtime);
    names->opened_at = clock_now(runtime->clock);
    pthread_rwlock_init(&names->lock, NULL);
    pthread_mutex_init(&names->reading, NULL);
    return names;
}

void names_close(struct names *names)
{
    pthread_mutex_destroy(&names->reading);
    pthread_rwlock_destroy(&names->lock);
    github_close(names->github);
    free(names->rules);
    free(names);
}

void name_copy_owner(const char *name, char owner[REPOSITORY_MAX_BYTES + 1])
{
    text_format(owner, REPOSITORY_MAX_BYTES + 1, "%.*s", (int)strcspn(name, "/"), name);
}

static bool is_same(enum pattern_kind kind, const struct github_ids *one,
                    const struct github_ids *other)
{
    return strcmp(one->owner, other->owner) == 0 &&
           (kind == PATTERN_OWNER || strcmp(one->repository, other->repository) == 0);
}

static bool is_news(const struct rule *rule, const struct sighting *sighting)
{
    const struct pattern *pattern = &rule->pattern;
    return pattern_has_name(pattern, sighting->name) &&
           !is_same(pattern->kind, &pattern->ids, &sighting->ids) &&
           (sighting->at > rule->lesson.at ||
            !is_same(pattern->kind, &rule->lesson.ids, &sighting->ids));
}

void names_teach(struct names *names, const struct sighting *sighting)
{
    /* Nearly every call brings no news, and holds up no other. */
    bool brings_news = false;
    pthread_rwlock_rdlock(&names->lock);
    for (size_t index = 0; index < names->rule_count && !brings_news; index++)
        brings_news = is_news(&names->rules[index], sighting);
    pthread_rwlock_unlock(&names->lock);
    if (!brings_news)
        return;

    pthread_rwlock_wrlock(&names->lock);
    for (struct rule *rule = names->rules; rule < names->rules + names->rule_count; rule++) {
        if (is_news(rule, sighting)) {
            rule->lesson = *sighting;
            rule->has_new_lesson = true;
        }
    }
    pthread_rwlock_unlock(&names->lock);
}

/* A struct known_name starts with its name, so either side may be a plain name. */
static int compare_names(const void *one, const void *other)
{
    return strcmp(one, other);
}

static const struct known_name *find_known(const struct buffer *known, const char *name)
{
    static const struct known_name unknown;
    const struct known_name *found = bsearch(name, buffer_text(known), known->size / sizeof *found,
                                             sizeof *found, compare_names);
    return found ? found : &unknown;
}

static enum status read_known(struct engine *engine, struct buffer *known, struct error *error)
{
    enum status status = catalog_read_names(engine->catalog, known, error);
    if (known->size > 0)
        qsort(known->data, known->size / sizeof(struct known_name), sizeof(struct known_name),
              compare_names);
    return status;
}

static void give_ids(struct rule *rule, const struct buffer *known)
{
    struct pattern *pattern = &rule->pattern;
    if (!*pattern->name)
        return;
    char owner[REPOSITORY_MAX_BYTES + 1];
    name_copy_owner(pattern->name, owner);
    const struct known_name *whole = find_known(known, pattern->name);
    struct github_ids ids = {0};
    text_copy(ids.owner, sizeof ids.owner, find_known(known, owner)->id);
    if (pattern->kind == PATTERN_REPOSITORY)
        text_copy(ids.repository, sizeof ids.repository, whole->id);

    bool owner_was_forgotten = *pattern->ids.owner && strcmp(pattern->ids.owner, ids.owner) != 0;
    if (owner_was_forgotten)
        *rule = (struct rule){.pattern = *pattern, .admits = rule->admits};
    if (*whole->id && !is_same(pattern->kind, &pattern->ids, &ids))
        rule->problem.message[0] = '\0';
    pattern->ids = ids;
    rule->confirmed_at = whole->confirmed_at;
}

enum status names_reload(struct engine *engine, struct error *error)
{
    struct names *names = engine->names;
    struct buffer known = buffer_with_limit(SIZE_MAX);
    pthread_mutex_lock(&names->reading);
    enum status status = read_known(engine, &known, error);
    pthread_rwlock_wrlock(&names->lock);
    for (size_t index = 0; status == STATUS_OK && index < names->rule_count; index++)
        give_ids(&names->rules[index], &known);
    pthread_rwlock_unlock(&names->lock);
    pthread_mutex_unlock(&names->reading);
    buffer_free(&known);
    return status;
}

/* With the lock held. NULL if no rule has the pattern's name. */
static const struct rule *rule_like(const struct names *names, const struct pattern *pattern)
{
    for (size_t index = 0; *pattern->name && index < names->rule_count; index++)
        if (strcmp(names->rules[index].pattern.name, pattern->name) == 0)
            return &names->rules[index];
    return NULL;
}

/* A name that stays in use keeps its state, so a reload of the rules costs no call to GitHub. */
static void replace_rules(struct names *names, struct pattern_list allowed,
                          struct pattern_list others, const struct buffer *known)
{
    size_t count = allowed.count + others.count;
    struct rule *rules = reallocate(NULL, count, sizeof *rules);
    pthread_rwlock_wrlock(&names->lock);
    for (size_t index = 0; index < count; index++) {
        bool admits = index < allowed.count;
        const struct pattern *pattern =
            admits ? &allowed.items[index] : &others.items[index - allowed.count];
        const struct rule *former = rule_like(names, pattern);
        rules[index] = former ? *former : (struct rule){.pattern = *pattern};
        rules[index].admits = admits;
        give_ids(&rules[index], known);
    }
    free(names->rules);
    names->rules = rules;
    names->rule_count = count;
    pthread_rwlock_unlock(&names->lock);
}

enum status engine_use_patterns(struct engine *engine, struct pattern_list allowed,
                                struct pattern_list others, struct error *error)
{
    struct buffer known = buffer_with_limit(SIZE_MAX);
    pthread_mutex_lock(&engine->names->reading);
    enum status status = read_known(engine, &known, error);
    if (status == STATUS_OK)
        replace_rules(engine->names, allowed, others, &known);
    pthread_mutex_unlock(&engine->names->reading);
    buffer_free(&known);
    return status;
}

struct github_ids engine_pattern_ids(struct engine *engine, const struct pattern *pattern)
{
    pthread_rwlock_rdlock(&engine->names->lock);
    const struct rule *rule = rule_like(engine->names, pattern);
    struct github_ids ids = rule ? rule->pattern.ids : pattern->ids;
    pthread_rwlock_unlock(&engine->names->lock);
    return ids;
}

enum status names_look_up(struct engine *engine, struct pattern *pattern, struct error *error)
{
    struct buffer known = buffer_with_limit(SIZE_MAX);
    struct rule rule = {.pattern = *pattern};
    enum status status = *pattern->name ? read_known(engine, &known, error) : STATUS_OK;
    give_ids(&rule, &known);
    buffer_free(&known);
    pattern->ids = rule.pattern.ids;

    struct sighting found;
    if (status == STATUS_OK && pattern_is_unresolved(pattern) &&
        github_ask(engine->names->github, FOR_A_JOB,
                   pattern->kind == PATTERN_OWNER ? "users" : "repos", pattern->name, &found,
                   &(struct error){0}) == STATUS_OK &&
        pattern_has_name(pattern, found.name) &&
        (!*pattern->ids.owner || strcmp(pattern->ids.owner, found.ids.owner) == 0))
        pattern->ids = found.ids;
    return status;
}

void engine_name_problems(struct engine *engine, struct buffer *problems)
{
    struct names *names = engine->names;
    pthread_rwlock_rdlock(&names->lock);
    for (size_t index = 0; index < names->rule_count; index++) {
        const struct rule *rule = &names->rules[index];
        if (*rule->problem.message && rule_like(names, &rule->pattern) == rule) {
            struct name_problem problem = {.advice = rule->problem};
            text_copy(problem.pattern, sizeof problem.pattern, rule->pattern.text);
            buffer_append(problems, &problem, sizeof problem);
        }
    }
    pthread_rwlock_unlock(&names->lock);
}

enum status engine_forget_owner(struct engine *engine, const char *owner, struct error *error)
{
    enum status status = catalog_forget_owner(engine->catalog, owner, error);
    return status == STATUS_OK ? names_reload(engine, error) : status;
}
