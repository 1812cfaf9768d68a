/* The checks that lookups and saves share. */
#pragma once

#include "base/job.h"
#include "catalog/history.h"
#include "catalog/match.h"

/* Both accept NULL, and refuse it as missing. */
MUST_CHECK enum status key_check(const char *key, struct error *error);
MUST_CHECK enum status version_check(const char *version, struct error *error);

enum {
    NOTE_MAX_BYTES = 200
};

/* Headers are kept only to be shown, so one that is NULL or not text becomes empty. */
const char *header_as_note(const char *header, char note[NOTE_MAX_BYTES]);

/* The scope that the job saves to. */
MUST_CHECK enum status job_write_scope(const struct job *job, const char **scope,
                                       struct error *error);
bool job_is_on_default_branch(const struct job *job);
/* `history` is a copy's, or NULL. */
bool save_is_on_other_ref(const struct job *job, const struct entry_history *history);
/* Fills `scopes`, in the order in which they are searched. */
MUST_CHECK enum status job_read_scopes(const struct job *job, const char *scopes[JOB_MAX_SCOPES],
                                       size_t *count, struct error *error);
