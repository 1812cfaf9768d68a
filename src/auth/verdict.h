/* All that can be learnt from a token once, as one run of bytes that L1 can hold. What changes
 * with time is judged at each use. */
#pragma once

#include "auth/auth.h"

/* Checks the token in full, and appends its verdict. Fails as auth_verify does. */
MUST_CHECK enum status verdict_reach(struct auth *auth, const char *token, struct buffer *verdict,
                                     struct error *error);

bool verdict_is_about(struct bytes verdict, struct bytes token);

/* Fails as auth_verify does. The job borrows from the verdict. */
MUST_CHECK enum status verdict_apply(struct bytes verdict, int64_t now_ms, int64_t token_epoch,
                                     struct job *job, struct error *error);
