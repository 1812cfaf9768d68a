/* Names resolve to ids, and ids decide. Operators write names, but an ordinary job's token has only
 * ids. So the names in the patterns in use are looked up at GitHub, or learnt from the tokens that
 * do have names, and kept in the database. */
#pragma once

#include "engine/engine.h"
#include "engine/patterns.h"

/* Replaces the patterns in use, at any time. Those in `allowed` admit jobs; `others` are only
 * resolved. Both lists are copied. On failure the old
 * patterns stay. */
MUST_CHECK enum status engine_use_patterns(struct engine *engine, struct pattern_list allowed,
                                           struct pattern_list others, struct error *error);

/* The ids that the pattern has now. One with a name must be in use. Never waits. */
struct github_ids engine_pattern_ids(struct engine *engine, const struct pattern *pattern);

/* Whether the allow-list admits it with the ids that are known now. Never waits. */
bool engine_allows(struct engine *engine, struct candidate candidate);

/* Judges a job by the allow-list, and notes that it has called. STATUS_DENIED gives the entries
 * that would admit it. A job that known ids admit never waits; another may, for a few seconds,
 * while a name is being resolved. */
MUST_CHECK enum status engine_admit(struct engine *engine, const struct job *job,
                                    struct error *error);

/* Appends the word set of the repositories in READ_ONLY_API_KEY_REPOSITORIES. */
MUST_CHECK enum status engine_read_only_repositories(struct engine *engine, struct buffer *ids,
                                                     struct error *error);

/* A pattern in use whose name does not lead where its writer meant. */
struct name_problem {
    char pattern[PROVENANCE_MAX_BYTES + 1];
    struct error advice;
};

/* Appends a struct name_problem for each that this replica has found. */
void engine_name_problems(struct engine *engine, struct buffer *problems);

/* Unties an owner's name, and its repositories' names, from their ids. They are resolved again. */
MUST_CHECK enum status engine_forget_owner(struct engine *engine, const char *owner,
                                           struct error *error);
