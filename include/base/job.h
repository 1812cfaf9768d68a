/* Who is calling, as its token alone says. All text is valid UTF-8, within the limits, and never
 * NULL: what the token does not give is empty. */
#pragma once

#include "base/limits.h"

#include <stdbool.h>
#include <stddef.h>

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
    /* Writable scopes first, the rest in the token's order. */
    struct scope scopes[JOB_MAX_SCOPES];
    size_t scope_count;

    /* Provenance, which decides nothing. */
    const char *repository_name;
    const char *run;
    const char *workflow;
    const char *actor;
};
