/* Who is calling, as its token alone says. All text is valid UTF-8, within the limits, and never
 * NULL: what the token does not give is empty. */
#pragma once

#include "base/limits.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    GITHUB_ID_MAX_BYTES = 19 /* digits */
};

struct scope {
    const char *name;
    bool readable;
    bool writable;
};

/* Tells one job from another: the same for all of a job's requests, and no secret. */
struct job_id {
    uint8_t bytes[16];
};

struct job {
    struct job_id id;
    /* The namespace. Tokens that were not verified get ones of their own. */
    const char *repository;
    /* The id of the repository's owner, if the issuer gives it. */
    const char *owner;
    /* "name=value" for each of the issuer's claims, each with its NUL, and then an empty one. NULL
     * for a token that is not the issuer's, to which the allow-list does not apply. */
    const char *claims;
    /* Writable scopes first, the rest in the token's order. */
    struct scope scopes[JOB_MAX_SCOPES];
    size_t scope_count;
    /* When the token ends, or 0 if it does not say. */
    int64_t expires_seconds;
    /* The token epoch that revokes the token, or 0 if none does. */
    int64_t revoked_by_epoch;

    /* Provenance, which decides nothing. */
    const char *repository_name;
    const char *run;
    const char *workflow;
    const char *actor;
};

/* The rest of the first of a job's claims that starts so, or NULL. */
const char *claims_after(const char *claims, const char *start);

bool issuer_is_github(const char *issuer);

/* Whether it has the form "owner/name". */
bool is_repository_name(const char *text);

/* These start the names of the repositories that runners vouch for (auth/forge.h). */
#define FORGEJO_PREFIX "forgejo:"
#define GITEA_PREFIX "gitea:"

bool is_of_forge(const char *repository);
