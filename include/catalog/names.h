/* The ids that names at GitHub stand for. Only names in operators' patterns are kept. */
#pragma once

#include "base/buffer.h"
#include "base/job.h"
#include "catalog/catalog.h"

struct known_name {
    char name[REPOSITORY_MAX_BYTES + 1]; /* "owner" or "owner/name", in lower case */
    char id[GITHUB_ID_MAX_BYTES + 1];
    int64_t confirmed_at;
};

/* Puts every struct known_name in place of what the buffer holds. */
MUST_CHECK enum status catalog_read_names(struct catalog *catalog, struct buffer *names,
                                          struct error *error);

/* An owner's name keeps its first id. A repository's takes a new id only from that owner, and only
 * if the news is no older than what is known. `repository` may be NULL. */
MUST_CHECK enum status catalog_learn_name(struct catalog *catalog, const struct known_name *owner,
                                          const struct known_name *repository, struct error *error);

/* With its repositories. STATUS_ABSENT if the owner is not known. */
MUST_CHECK enum status catalog_forget_owner(struct catalog *catalog, const char *owner,
                                            struct error *error);

/* Chooses a repository in the journal whose name should be asked for: admitted ones first. */
struct caller_to_name {
    int64_t nameless_for_ms;          /* how long since it was last asked for, if it has no name */
    int64_t named_for_ms;             /* and if it has one */
    char id[GITHUB_ID_MAX_BYTES + 1]; /* empty if there is none */
    bool is_refused;
};

MUST_CHECK enum status catalog_find_caller_to_name(struct catalog *catalog,
                                                   struct caller_to_name *caller,
                                                   struct error *error);
/* Notes that the name was asked for. An empty one leaves the old. */
MUST_CHECK enum status catalog_name_caller(struct catalog *catalog, const char *id,
                                           const char *name, struct error *error);

/* Leaves `owner` as it is unless a job of the repository has given the id of its owner. */
MUST_CHECK enum status catalog_find_owner(struct catalog *catalog, const char *repository,
                                          char owner[GITHUB_ID_MAX_BYTES + 1], struct error *error);
