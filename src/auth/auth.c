/* A token is checked in full once, and its verdict kept in L1. Hashing all of a token would cost
 * more than the rest of a cached check, so the key is just the end of its signature. A verdict
 * holds its whole token, and counts for no other. */
#include "auth/auth.h"

#include "auth/allow_list.h"
#include "auth/issuer.h"
#include "auth/state.h"
#include "auth/verdict.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

struct verdict_key {
    uint64_t withdrawals;
    uint64_t is_digest;
    uint8_t mark[sizeof(struct digest)];
};

struct question {
    struct auth *auth;
    const char *token;
};

enum status auth_open(const struct runtime *runtime, struct cache *cache, struct bytes secret,
                      struct auth **auth, struct error *error)
{
    struct allow_list *allow_list = NULL;
    enum status status =
        allow_list_parse(runtime->settings->allowed_repositories, &allow_list, error);
    if (status != STATUS_OK)
        return status;
    *auth = allocate(sizeof **auth);
    **auth = (struct auth){
        .runtime = runtime,
        .cache = cache,
        .issuer = issuer_open(runtime),
        .allow_list = allow_list,
        .token_key = hmac_sha256(secret, bytes_of_text("tokens")),
        .url_key = hmac_sha256(secret, bytes_of_text("urls")),
    };
    return STATUS_OK;
}

void auth_close(struct auth *auth)
{
    if (auth) {
        issuer_close(auth->issuer);
        allow_list_free(auth->allow_list);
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
    struct verdict_key key = {.withdrawals = issuer_withdrawals(auth->issuer)};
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
    bool names_github = false;
    if (jwt_parse(token, &jwt, &ignored) == STATUS_OK) {
        /* An enterprise's own issuer is a path below GitHub's. Older tokens have no scheme. */
        const char *issuer = member_text(jwt.claims, "iss");
        names_github = strcmp(issuer, GITHUB_ISSUER) == 0 ||
                       text_after(issuer, GITHUB_ISSUER "/") ||
                       strcmp(issuer, "vstoken.actions.githubusercontent.com") == 0;
    }
    jwt_free(&jwt);
    return names_github;
}
