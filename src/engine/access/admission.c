/* GitHub signs tokens for every repository in the world, so a sound token does not say that a job
 * is one of ours. Each request is judged by the rules as they are then, and no verdict is kept.
 *
 * A stranger's job causes no call to GitHub here. Only a job whose owner is in a rule can, since it
 * may come from a repository that has been created again under the rule's name. */
#include "base/text.h"
#include "engine/access/names.h"
#include "engine/admin/journal.h"
#include "engine/rules/owners.h"

enum {
    PATIENCE_MS = 8 * SECOND_MS
};

bool engine_allows(struct engine *engine, struct candidate candidate)
{
    struct names *names = engine->names;
    bool matches = false;
    pthread_rwlock_rdlock(&names->lock);
    for (size_t index = 0; index < names->rule_count && !matches; index++)
        matches =
            names->rules[index].admits && pattern_matches(&names->rules[index].pattern, candidate);
    pthread_rwlock_unlock(&names->lock);
    return matches;
}

/* A token that has both a name and ids tells what GitHub's API would. */
static void learn_from_token(struct engine *engine, const struct job *job)
{
    struct sighting sighting = {.at = engine_now(engine)};
    text_copy(sighting.name, sizeof sighting.name, job->repository_name);
    text_copy(sighting.ids.owner, sizeof sighting.ids.owner, job->owner);
    text_copy(sighting.ids.repository, sizeof sighting.ids.repository, job->repository);
    const char *issued = claims_after(job->claims, "iat=");
    int64_t seconds = 0;
    if (issued && parse_count(issued, &seconds) && seconds <= sighting.at / SECOND_MS)
        sighting.at = seconds * SECOND_MS;
    names_teach(engine->names, &sighting);
}

static bool is_worth_a_question(struct names *names, const struct job *job)
{
    const char *visibility = claims_after(job->claims, "repository_visibility=");
    bool is_hidden =
        visibility && strcmp(visibility, "public") != 0 && !github_has_token(names->github);
    if (is_hidden || *job->repository_name || !*job->owner)
        return false;

    bool owner_is_named = false;
    pthread_rwlock_rdlock(&names->lock);
    for (const struct rule *rule = names->rules; rule < names->rules + names->rule_count; rule++)
        owner_is_named |= rule->admits && strcmp(rule->pattern.ids.owner, job->owner) == 0;
    pthread_rwlock_unlock(&names->lock);
    return owner_is_named;
}

/* Does nothing if the repository was asked about lately, or too many others were. */
static void leave_question(struct names *names, const char *repository, int64_t now)
{
    struct question *place = NULL;
    bool is_asked = false;
    pthread_rwlock_wrlock(&names->lock);
    for (size_t index = 0; index < QUESTIONS_KEPT && !is_asked; index++) {
        struct question *question = &names->questions[index];
        if (question->is_open || now < question->kept_until)
            is_asked = strcmp(question->repository, repository) == 0;
        else
            place = question;
    }
    if (place && !is_asked) {
        text_copy(place->repository, sizeof place->repository, repository);
        place->is_open = true;
    }
    pthread_rwlock_unlock(&names->lock);
}

/* Whether the task that resolves names has work left that could admit this job. */
static bool is_undecided(struct names *names, const struct job *job)
{
    bool is_open = false;
    pthread_rwlock_rdlock(&names->lock);
    for (const struct rule *rule = names->rules; rule < names->rules + names->rule_count; rule++)
        is_open |= rule->admits && (rule->has_new_lesson ||
                                    (rule->ask_at == 0 && pattern_is_unresolved(&rule->pattern)));
    for (size_t index = 0; index < QUESTIONS_KEPT && !is_open; index++)
        is_open = names->questions[index].is_open &&
                  strcmp(names->questions[index].repository, job->repository) == 0;
    pthread_rwlock_unlock(&names->lock);
    return is_open;
}

static bool has_problems(struct names *names)
{
    bool has_any = false;
    pthread_rwlock_rdlock(&names->lock);
    for (const struct rule *rule = names->rules; rule < names->rules + names->rule_count; rule++)
        has_any |= rule->admits && *rule->problem.message;
    pthread_rwlock_unlock(&names->lock);
    return has_any;
}

/* A stranger reads this too, so it quotes nothing from the list. */
static enum status refuse(struct names *names, const struct job *job, struct error *error)
{
    error_describe(error, "%.200s is not in ALLOWED_REPOSITORIES%s. To admit it, add %s",
                   *job->repository_name ? job->repository_name : "this repository",
                   has_problems(names) ? ", or its name there cannot be resolved (see "
                                         "`actions-cached status`)"
                                       : "",
                   job->repository);
    if (*job->owner)
        error_describe(error, "%s, or repository_owner_id=%s for all of its owner's",
                       error->message, job->owner);
    return STATUS_DENIED;
}

static enum status judge(struct engine *engine, const struct job *job, struct error *error)
{
    struct names *names = engine->names;
    if (*job->repository_name && *job->owner)
        learn_from_token(engine, job);
    const struct candidate candidate = {job->repository, job->owner, job->claims};
    if (engine_allows(engine, candidate))
        return STATUS_OK;

    int64_t deadline = monotonic_ms() + PATIENCE_MS;
    for (bool goes_on = true; goes_on;) {
        if (is_worth_a_question(names, job))
            leave_question(names, job->repository, engine_now(engine));
        goes_on =
            is_undecided(names, job) && monotonic_ms() < deadline &&
            engine_step(engine, TASK_RESOLVE_NAMES, &(struct progress){0}, error) == STATUS_OK;
        if (engine_allows(engine, candidate))
            return STATUS_OK;
    }
    return refuse(names, job, error);
}

enum status engine_admit(struct engine *engine, const struct job *job, struct error *error)
{
    enum status status = job->claims ? judge(engine, job, error) : STATUS_OK;
    if (status == STATUS_OK)
        owner_note(engine, job);
    journal_note_caller(engine, job, status == STATUS_OK ? NULL : error->message);
    return status;
}
