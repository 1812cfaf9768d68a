/* Who may call. A guard runs before the body is read. */
#pragma once

#include "base/job.h"
#include "http/request.h"

/* What follows `scheme`, which ends with a space, in `Authorization`; empty if it is not there. */
const char *credentials_in(const struct request *request, const char *scheme);
/* The token in `Authorization: Bearer`; empty if there is none. */
const char *bearer_token(const struct request *request);

/* Or else the password in `Authorization: Basic`, whatever the user's name. */
const char *basic_or_bearer_token(struct request *request);
/* The password in the base64 of "user:password"; empty if it is not that. */
const char *basic_password(struct bytes encoded, struct arena *arena);

/* Verifies the job's token, or its runner's word for it. STATUS_DENIED is a sound token that is not
 * on the allow-list. */
MUST_CHECK enum status guard_job(struct request *request, struct error *error);

/* The same for a token that came in another way. */
MUST_CHECK enum status guard_job_token(struct request *request, const char *token,
                                       struct error *error);

/* Wants a key in X-Api-Key. STATUS_DENIED is the read-only key on a route that is not for it. */
MUST_CHECK enum status guard_management_key(struct request *request, struct error *error);
/* The same for a key that came in another way. */
MUST_CHECK enum status guard_key(struct request *request, const char *key, struct error *error);
