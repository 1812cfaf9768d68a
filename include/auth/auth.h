/* Turns a bearer token into a job, and mints the server's own tokens. */
#pragma once

#include "base/job.h"
#include "base/keyring.h"
#include "cache/cache.h"

/* A job, and what keeps its text alive. */
struct identity {
    struct job job;
    struct bytes held;
};

/* What `actions-cached token` asks for. */
struct token_request {
    const char *repository;
    const char *ref;
    const char *const *read_refs;
    size_t read_ref_count;
    bool read_only;
    int64_t lifetime_ms;
};

struct auth;

/* Contacts no issuer. Borrows all that it is given. */
struct auth *auth_open(const struct runtime *runtime, struct cache *cache, struct keyring *keyring);
void auth_close(struct auth *auth);

/* Says who the job is, and leaves the allow-list to the engine. May block on the issuer's key set.
 * The server's own tokens count only from `token_epoch` on.
 *   STATUS_UNAUTHENTICATED  missing, malformed, forged, expired or revoked
 *   STATUS_UNAVAILABLE      the key is unknown and the issuer does not answer
 * Release the identity whatever the result. */
MUST_CHECK enum status auth_verify(struct auth *auth, const char *token, int64_t token_epoch,
                                   struct identity *identity, struct error *error);
/* Accepts a zeroed identity. */
void identity_release(struct identity *identity);

MUST_CHECK enum status auth_mint(struct auth *auth, const struct token_request *order,
                                 int64_t token_epoch, struct buffer *token, struct error *error);

/* Appends a token that is the same job to this server, with the same scopes and the same end, and
 * is nothing to anyone else. The job's own may also mint cloud identities. */
MUST_CHECK enum status auth_trade(struct auth *auth, const struct job *job, struct buffer *token,
                                  struct error *error);

/* Whether the token says, checked or not, that github.com issued it. This decides only where the
 * token may be sent, so it needs no key set and no allow-list. */
bool token_names_github(const char *token);
