/* What the files of access/ share. Requests read the rules, and leave notes in them; only the task
 * that resolves names calls GitHub about them or changes their ids. */
#pragma once

#include "engine/access/github.h"
#include "engine/names.h"
#include "engine/state.h"

enum {
    QUESTIONS_KEPT = 256
};

/* A pattern in use. */
struct rule {
    struct pattern pattern;
    bool admits;
    int64_t confirmed_at;
    int64_t ask_at;         /* 0 until GitHub has been asked */
    struct sighting lesson; /* the last token that had this name and other ids */
    bool has_new_lesson;
    struct error problem; /* empty if there is none */
};

/* Whether a repository that no rule matches has been given the name in one. */
struct question {
    char repository[GITHUB_ID_MAX_BYTES + 1];
    bool is_open;
    int64_t kept_until; /* so that it is not asked again */
};

struct names {
    struct github *github;

    pthread_rwlock_t lock;
    struct rule *rules;
    size_t rule_count;
    struct question questions[QUESTIONS_KEPT];

    pthread_mutex_t reading; /* taken first, so that an older reading never replaces a newer */

    /* These belong to the task that names callers. */
    int64_t opened_at;
    int64_t strangers_hour;
    int strangers_named; /* in that hour */
};

struct names *names_open(const struct runtime *runtime);
void names_close(struct names *names);

/* Finds the ids for a pattern that need not be in use, and keeps nothing. It may ask GitHub, and
 * succeeds even if the name stays unresolved. */
MUST_CHECK enum status names_look_up(struct engine *engine, struct pattern *pattern,
                                     struct error *error);
/* Gives the rules the ids that are in the database. */
MUST_CHECK enum status names_reload(struct engine *engine, struct error *error);

static inline bool pattern_is_unresolved(const struct pattern *pattern)
{
    return *pattern->name &&
           !*(pattern->kind == PATTERN_OWNER ? pattern->ids.owner : pattern->ids.repository);
}

/* Copies what comes before the slash. */
void name_copy_owner(const char *name, char owner[REPOSITORY_MAX_BYTES + 1]);
/* Leaves a repository's name and ids as a lesson in each rule to which they are news. */
void names_teach(struct names *names, const struct sighting *sighting);

MUST_CHECK background_step names_resolve;
MUST_CHECK background_step callers_name;
