/* How an operator chooses repositories, in ALLOWED_REPOSITORIES and wherever else. A pattern may be
 * written with names, but only ids are compared: engine/names.h finds the ids. Forgejo and Gitea
 * give no ids, so their patterns are compared as text. */
#pragma once

#include "base/buffer.h"
#include "base/job.h"

enum pattern_kind {
    PATTERN_ANY,
    PATTERN_FORGE,      /* all of Forgejo's or Gitea's repositories */
    PATTERN_OWNER,      /* all of one owner's repositories */
    PATTERN_REPOSITORY, /* one repository */
    PATTERN_CLAIM,      /* CLAIM=VALUE, which only a job can match */
};

/* GitHub's ids, in digits. One that is not known is empty. */
struct github_ids {
    char owner[GITHUB_ID_MAX_BYTES + 1];
    char repository[GITHUB_ID_MAX_BYTES + 1];
};

struct pattern {
    enum pattern_kind kind;
    char text[PROVENANCE_MAX_BYTES + 1]; /* as it was written */
    char name[REPOSITORY_MAX_BYTES + 1]; /* "owner" or "owner/name" in lower case, or empty */
    struct github_ids ids;
};

struct pattern_list {
    struct pattern *items;
    size_t count;
};

/* What a pattern is matched against: from a struct job, or from a struct caller. */
struct candidate {
    const char *repository;
    const char *owner;  /* its id, or empty */
    const char *claims; /* as in struct job, or NULL */
};

/* STATUS_INVALID says which forms there are. */
MUST_CHECK enum status pattern_parse(const char *text, struct pattern *pattern,
                                     struct error *error);
/* The same for a pattern that chooses stored entries, which cannot be by a claim, and may start
 * with "forgejo:" or "gitea:". */
MUST_CHECK enum status pattern_parse_for_entries(const char *text, struct pattern *pattern,
                                                 struct error *error);
/* A pattern whose name has no ids yet matches nothing. */
bool pattern_matches(const struct pattern *pattern, struct candidate candidate);
/* As pattern_matches, but a name also covers the cache that `actions-cached token` gave that name.
 */
bool pattern_covers(const struct pattern *pattern, struct candidate candidate);
/* An owner's name is also that of each of its repositories. */
bool pattern_has_name(const struct pattern *pattern, const char *name);

void pattern_list_add(struct pattern_list *list, const struct pattern *pattern);
void pattern_list_free(struct pattern_list *list);

/* Adds the entries of ALLOWED_REPOSITORIES, which may be NULL. Free the list whatever the result.
 */
MUST_CHECK enum status allow_list_parse(const char *setting, struct pattern_list *list,
                                        struct error *error);
/* The same for READ_ONLY_API_KEY_REPOSITORIES. */
MUST_CHECK enum status read_only_list_parse(const char *setting, struct pattern_list *list,
                                            struct error *error);
/* Whether `*` is among the entries of a setting that is understood. */
bool allow_list_has_star(const char *setting);
