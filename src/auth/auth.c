/* A token is checked in full once, and its verdict kept in L1. Hashing all of a token would cost
 * more than the rest of a cached check, so the key is just the end of its signature. A verdict
 * holds its whole token, and counts for no other. */
#include "auth/auth.h"

#include "auth/issuer.h"
#include "auth/state.h"
#include "auth/verdict.h"
#include "base/memory.h"

#include <stdlib.h>

struct verdict_key {
    uint64_t withdrawals;
    uint64_t keyring_generation;
    uint64_t is_digest;
    uint8_t mark[sizeof(struct digest)];
};

struct question {
    struct auth *auth;
    const char *token;
};

struct auth *auth_open(const struct runtime *runtime, struct cache *cache, struct keyring *keyring)
{
    struct auth *auth = allocate(sizeof *auth);
    *auth = (struct auth){
        .runtime = runtime,
        .cache = cache,
        .issuer = issuer_open(runtime),
        .keyring = keyring,
    };
    return auth;
}

void auth_close(struct auth *auth)
{
    if (auth) {
        issuer_close(auth->issuer);
        free(auth);
    }
}

static enum status fetch_verdict(void *context, struct buffer *verdict, struct error *error)
{
    const struct question *question = context;
    return verdict_reach(question->auth, question->token, verdict, error);
}

static enum status get_verdict(struct auth *auth, const char *token, struct bytes *verdict,
                               struct error *error)
{
    struct bytes whole = bytes_of_text(token);
    struct verdict_key key = {.withdrawals = issuer_withdrawals(auth->issuer),
                              .keyring_generation = keyring_generation(auth->keyring)};
    size_t size = whole.size < sizeof key.mark ? whole.size : sizeof key.mark;
    memcpy(key.mark, token + whole.size - size, size);
    struct question question = {auth, token};
    struct cache_request request = {CACHE_TOKENS, BYTES_OF(key), fetch_verdict, &question};

    enum status status = cache_get(auth->cache, &request, verdict, error);
    if (status != STATUS_OK || verdict_is_about(*verdict, whole))
        return status;
    /* Two tokens end alike: one is forged, or neither is signed. */
    cache_release(*verdict);
    *verdict = (struct bytes){0};
    key.is_digest = true;
    memcpy(key.mark, sha256(whole).bytes, sizeof key.mark);
    return cache_get(auth->cache, &request, verdict, error);
}

enum status auth_verify(struct auth *auth, const char *token, int64_t token_epoch,
                        struct identity *identity, struct error *error)
{
    identity->held = (struct bytes){0};
    if (!token || !*token)
        return fail(error, STATUS_UNAUTHENTICATED, "the request has no bearer token");
    enum status status = get_verdict(auth, token, &identity->held, error);
    if (status != STATUS_OK)
        return status;
    return verdict_apply(identity->held, clock_now(auth->runtime->clock), token_epoch,
                         &identity->job, error);
}

void identity_release(struct identity *identity)
{
    cache_release(identity->held);
    identity->held = (struct bytes){0};
}

bool token_names_github(const char *token)
{
    struct jwt jwt;
    struct error ignored;
    bool names_github = jwt_parse(token, &jwt, &ignored) == STATUS_OK &&
                        issuer_is_github(member_text(jwt.claims, "iss"));
    jwt_free(&jwt);
    return names_github;
}
