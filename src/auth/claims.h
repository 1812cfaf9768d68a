/* What a token's claims say about its job. */
#pragma once

#include "auth/jwt.h"
#include "base/job.h"

/* The bits of a scope's Permission in the `ac` claim. */
enum {
    PERMISSION_READ = 1,
    PERMISSION_WRITE = 2,
};

/* In a token that a job has traded its own for, the claim that describes the job. */
#define TRADED_JOB_CLAIM "job"

enum trust {
    TRUST_ISSUER,
    TRUST_OWN,  /* signed by this installation */
    TRUST_NONE, /* taken under SKIP_TOKEN_VALIDATION */
};

/* It must not move: `job` points into it. */
struct claims {
    struct job job;
    /* Every plain claim as a string, with those that GitHub nests in `oidc_extra`. */
    json_t *facts;
    /* What the allow-list judges, or NULL if the job is not the issuer's. It is borrowed. */
    json_t *issuers_facts;
    json_t *grants;
    char repository[REPOSITORY_MAX_BYTES + 1];
};

/* Fails with STATUS_UNAUTHENTICATED. Free the claims whatever the result; zeroed ones are fine. */
MUST_CHECK enum status claims_read(const struct jwt *jwt, enum trust trust, struct claims *claims,
                                   struct error *error);
void claims_free(struct claims *claims);
