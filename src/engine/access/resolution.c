/* The task that finds the ids of the rules' names. A step does one of three things: it stores what
 * a token has taught, asks GitHub about a repository whose job is waiting, or asks about a rule
 * that is due. What it finds goes to the database, and the rules take their ids from there, so
 * replicas agree. Nothing that GitHub says, or fails to say, takes an id away.
 *
 * A note stays open until its ids are in the rules, since jobs wait for as long as one is. */
#include "base/text.h"
#include "catalog/names.h"
#include "engine/access/names.h"

#include <strings.h>

enum {
    RESOLVED_AGAIN_MS = DAY_MS,
    MISSING_AGAIN_MS = HOUR_MS,
    QUESTION_AGAIN_MS = 10 * MINUTE_MS,
    UNSTORED_AGAIN_MS = MINUTE_MS,
    /* The client of the API backs off by itself. */
    UNANSWERED_AGAIN_MS = 5 * SECOND_MS,
};

/* What a step has found out about one name. */
struct result {
    int64_t again_ms;     /* when to ask GitHub next; 0 leaves that as it is */
    struct error problem; /* empty if there is none */
};

static enum status store(struct engine *engine, const char *name, const struct sighting *sighting,
                         struct error *error)
{
    /* In whole seconds, as tokens give the time. */
    struct known_name owner = {.confirmed_at = sighting->at - sighting->at % SECOND_MS};
    struct known_name repository = owner;
    name_copy_owner(name, owner.name);
    text_copy(owner.id, sizeof owner.id, sighting->ids.owner);
    text_copy(repository.name, sizeof repository.name, name);
    text_copy(repository.id, sizeof repository.id, sighting->ids.repository);
    enum status status =
        catalog_learn_name(engine->catalog, &owner, strchr(name, '/') ? &repository : NULL, error);
    return status == STATUS_OK ? names_reload(engine, error) : status;
}

static bool has_other_owner(const struct pattern *pattern, const struct sighting *sighting)
{
    return *pattern->ids.owner && strcmp(pattern->ids.owner, sighting->ids.owner) != 0;
}

/* Takes in that the pattern's name leads to this, perhaps by way of a rename. */
static enum status learn(struct engine *engine, const struct pattern *pattern,
                         const struct sighting *sighting, struct result *result,
                         struct error *error)
{
    char written[REPOSITORY_MAX_BYTES + 1];
    char present[REPOSITORY_MAX_BYTES + 1];
    name_copy_owner(pattern->name, written);
    name_copy_owner(sighting->name, present);
    bool is_named_alike = strcasecmp(written, present) == 0;

    if (is_named_alike && has_other_owner(pattern, sighting)) {
        error_describe(
            &result->problem,
            "the name %s has passed from the owner with id %s to the one with id %s, who "
            "is not admitted. Write your present name; or, if the new owner is you, run "
            "`actions-cached forget-owner %s`",
            written, pattern->ids.owner, sighting->ids.owner, written);
        return STATUS_OK;
    }
    if (!is_named_alike && strcmp(pattern->ids.owner, sighting->ids.owner) != 0) {
        error_describe(&result->problem, "it has moved to another owner. Write %s instead",
                       sighting->name);
        return STATUS_OK;
    }
    return store(engine, pattern->name, sighting, error);
}

/* With the lock held for writing. */
static void record(struct engine *engine, const char *name, const struct result *result)
{
    const struct rule *changed = NULL;
    for (size_t index = 0; index < engine->names->rule_count; index++) {
        struct rule *rule = &engine->names->rules[index];
        if (strcmp(rule->pattern.name, name) != 0)
            continue;
        if (result->again_ms)
            rule->ask_at = engine_now(engine) + result->again_ms;
        if (*result->problem.message &&
            strcmp(rule->problem.message, result->problem.message) != 0) {
            rule->problem = result->problem;
            changed = rule;
        }
    }
    if (changed)
        log_event(engine->runtime->log, LOG_WARNING, "a name cannot be resolved",
                  LOG_TEXT("entry", changed->pattern.text),
                  LOG_TEXT("problem", result->problem.message));
}

static enum status take_lesson(struct engine *engine, const struct rule *taught,
                               struct error *error)
{
    struct names *names = engine->names;
    struct result result = {0};
    enum status status = learn(engine, &taught->pattern, &taught->lesson, &result, error);

    pthread_rwlock_wrlock(&names->lock);
    record(engine, taught->pattern.name, &result);
    for (struct rule *rule = names->rules; rule < names->rules + names->rule_count; rule++)
        if (status == STATUS_OK && strcmp(rule->pattern.name, taught->pattern.name) == 0 &&
            rule->lesson.at == taught->lesson.at &&
            strcmp(rule->lesson.ids.repository, taught->lesson.ids.repository) == 0)
            rule->has_new_lesson = false;
    pthread_rwlock_unlock(&names->lock);
    return status;
}

static void describe_absence(const struct engine *engine, const struct pattern *pattern,
                             struct error *problem)
{
    if (!*pattern->ids.owner)
        error_describe(problem, "GitHub shows no such owner. Correct the spelling, or write "
                                "repository_owner_id=ID with the id in a refused job's log");
    else
        error_describe(problem,
                       "GitHub shows no such repository. Correct the spelling. If it is private, "
                       "%s, or write its numeric id, which `actions-cached status` shows once a "
                       "job has been refused",
                       engine->settings->github_api_token
                           ? "give GITHUB_API_TOKEN a token that can see it"
                           : "set GITHUB_API_TOKEN");
}

/* The owner comes first, so that even a repository that GitHub does not show is tied to it. */
static enum status ask_about(struct engine *engine, struct pattern pattern, struct result *result,
                             struct error *error)
{
    struct github *github = engine->names->github;
    struct sighting found;
    struct error failure;
    enum status answer = STATUS_OK;
    enum status status = STATUS_OK;
    if (pattern.kind == PATTERN_REPOSITORY && !*pattern.ids.owner) {
        char owner[REPOSITORY_MAX_BYTES + 1];
        name_copy_owner(pattern.name, owner);
        answer = github_ask(github, FOR_A_PATTERN, "users", owner, &found, &failure);
        if (answer == STATUS_OK) {
            text_copy(pattern.ids.owner, sizeof pattern.ids.owner, found.ids.owner);
            status = store(engine, owner, &found, error);
        }
    }
    if (answer == STATUS_OK && status == STATUS_OK)
        answer =
            github_ask(github, FOR_A_PATTERN, pattern.kind == PATTERN_OWNER ? "users" : "repos",
                       pattern.name, &found, &failure);
    if (answer == STATUS_OK && status == STATUS_OK)
        status = learn(engine, &pattern, &found, result, error);

    result->again_ms = status == STATUS_OK ? RESOLVED_AGAIN_MS : UNSTORED_AGAIN_MS;
    if (answer == STATUS_UNAVAILABLE) {
        result->again_ms = UNANSWERED_AGAIN_MS;
        if (pattern_is_unresolved(&pattern))
            error_describe(&result->problem,
                           "%.300s. Until GitHub answers, write repository_owner_id=ID or a "
                           "repository's id, as a refused job's log gives them",
                           failure.message);
    } else if (answer == STATUS_ABSENT && pattern_is_unresolved(&pattern)) {
        result->again_ms = MISSING_AGAIN_MS;
        describe_absence(engine, &pattern, &result->problem);
    }
    return status;
}

static enum status resolve_rule(struct engine *engine, const struct rule *rule, struct error *error)
{
    struct result result = {0};
    enum status status = ask_about(engine, rule->pattern, &result, error);
    pthread_rwlock_wrlock(&engine->names->lock);
    record(engine, rule->pattern.name, &result);
    pthread_rwlock_unlock(&engine->names->lock);
    return status;
}

/* Only this task closes a question, and requests leave an open one as it is. */
static void answer_question(struct engine *engine, struct question *question)
{
    struct names *names = engine->names;
    struct sighting found;
    enum status answer = github_ask(names->github, FOR_A_JOB, "repositories", question->repository,
                                    &found, &(struct error){0});
    if (answer == STATUS_OK)
        names_teach(names, &found);
    pthread_rwlock_wrlock(&names->lock);
    question->is_open = false;
    question->kept_until = engine_now(engine) +
                           (answer == STATUS_UNAVAILABLE ? UNANSWERED_AGAIN_MS : QUESTION_AGAIN_MS);
    pthread_rwlock_unlock(&names->lock);
}

static bool is_due(const struct rule *rule, int64_t now)
{
    return *rule->pattern.name && now >= rule->ask_at &&
           now >= rule->confirmed_at + RESOLVED_AGAIN_MS;
}

struct chore {
    bool uses_names;
    struct question *question;
    struct rule rule; /* a copy, which has no name if no rule needs anything */
};

static void choose(struct engine *engine, struct chore *chore)
{
    struct names *names = engine->names;
    int64_t now = engine_now(engine);
    const struct rule *chosen = NULL;
    *chore = (struct chore){0};
    pthread_rwlock_rdlock(&names->lock);
    for (const struct rule *rule = names->rules; rule < names->rules + names->rule_count; rule++) {
        chore->uses_names |= *rule->pattern.name != '\0';
        if (rule->has_new_lesson || (!chosen && is_due(rule, now)))
            chosen = rule;
    }
    if (chosen)
        chore->rule = *chosen;
    for (size_t index = 0; index < QUESTIONS_KEPT && !chore->question; index++)
        if (names->questions[index].is_open)
            chore->question = &names->questions[index];
    pthread_rwlock_unlock(&names->lock);
}

enum status names_resolve(struct engine *engine, struct progress *progress, struct error *error)
{
    struct chore chore;
    choose(engine, &chore);
    if (chore.uses_names && catalog_is_shared(engine->catalog)) {
        /* Another replica may have learnt or forgotten a name. */
        enum status status = names_reload(engine, error);
        if (status != STATUS_OK)
            return status;
        choose(engine, &chore);
    }
    progress->more = chore.question || *chore.rule.pattern.name;
    progress->items += progress->more;
    if (chore.rule.has_new_lesson)
        return take_lesson(engine, &chore.rule, error);
    if (chore.question)
        answer_question(engine, chore.question);
    else if (*chore.rule.pattern.name)
        return resolve_rule(engine, &chore.rule, error);
    return STATUS_OK;
}
