/* The jobs of Forgejo and Gitea. Their tokens cannot be verified here, so their runners vouch for
 * them with RUNNER_CACHE_SECRET. */
#pragma once

#include "base/crypto.h"
#include "base/job.h"

/* How long a runner's word holds, if nothing withdraws it. Runners end a job after 3 hours unless
 * they are told otherwise. */
#define FORGE_JOB_LIFETIME_MS DAY_MS

/* It must not move: `job` points into it. */
struct forge_job {
    struct job job;
    char repository[REPOSITORY_MAX_BYTES + 1];
    char run[GITHUB_ID_MAX_BYTES + 1];
};

/* Writes the prefix and "owner/name", in lower case. Fails with STATUS_INVALID. */
MUST_CHECK enum status forge_repository(const char *prefix, const char *name,
                                        char repository[REPOSITORY_MAX_BYTES + 1],
                                        struct error *error);

/* What Forgejo's runner adds to each request of a job. One that is missing is empty. */
struct forgejo_headers {
    const char *repository;
    const char *run;
    const char *timestamp;
    const char *isolation_key; /* a pull request's ref */
    const char *mac;           /* of the four above */
    const char *job;
};

/* The job borrows from the headers. Fails with STATUS_UNAUTHENTICATED. */
MUST_CHECK enum status forgejo_job(const char *secret, const struct forgejo_headers *headers,
                                   int64_t now_ms, struct forge_job *job, struct error *error);

/* What is kept of a token that Gitea's runner has registered. A new secret voids them all. */
struct digest gitea_token_digest(const char *secret, const char *token);
/* Fills in a job whose `repository` has been set from the token's registration. */
void gitea_job(const char *token, struct forge_job *job);
