/* 1. One fetch runs at a time, and those who waited for it share its outcome.
 * 2. Tokens with known keys never wait for a fetch.
 * 3. Anyone can send a token with an unknown key, so the fetches that they cause are rationed. */
#include "auth/issuer.h"

#include "auth/key_set.h"
#include "base/http_client.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/worker.h"

#include <stdlib.h>

enum {
    FETCH_TIMEOUT_MS = 5 * SECOND_MS,
    FETCH_INTERVAL_MS = 5 * SECOND_MS,
    FETCH_BURST = 3,
    URL_MAX_BYTES = 2 * KIB,
};

struct issuer {
    const struct runtime *runtime;
    char *name; /* without a final slash */
    struct worker *refresher;

    pthread_mutex_t fetch_lock; /* taken first */
    _Atomic uint64_t fetch_count;
    int64_t fetched_at; /* 0 until the first success */
    int64_t ration_used_until;
    enum status outcome;
    struct error failure;

    pthread_rwlock_t keys_lock;
    struct key_set *keys;
    _Atomic uint64_t withdrawals;
};

static enum status get(struct http_client *client, const char *url, struct http_reply *reply,
                       struct error *error)
{
    struct http_exchange exchange = {.method = "GET", .url = url, .timeout_ms = FETCH_TIMEOUT_MS};
    return http_client_send(client, &exchange, reply, error);
}

static enum status discover(const struct issuer *issuer, struct http_client *client,
                            char url[URL_MAX_BYTES], struct error *error)
{
    struct http_reply reply;
    text_format(url, URL_MAX_BYTES, "%s/.well-known/openid-configuration", issuer->name);
    enum status status = get(client, url, &reply, error);
    json_t *document = reply.status == 200 ? json_loads(buffer_text(&reply.body), 0, NULL) : NULL;
    const char *found = member_text(document, "jwks_uri");

    bool may_be_plain = text_after(issuer->name, "http://");
    if (text_after(found, "https://") || (may_be_plain && text_after(found, "http://")))
        text_copy(url, URL_MAX_BYTES, found);
    else
        text_format(url, URL_MAX_BYTES, "%s/.well-known/jwks", issuer->name);
    json_decref(document);
    http_reply_free(&reply);
    return status;
}

static enum status download_keys(const struct issuer *issuer, struct key_set **keys,
                                 struct error *error)
{
    /* Fetches are minutes apart, so a connection is not worth its memory in between. */
    struct http_client *client = http_client_open(1);
    const char *given_url = issuer->runtime->settings->actions_token_jwks_url;
    char discovered_url[URL_MAX_BYTES];
    struct http_reply reply = {0};

    enum status status = given_url ? STATUS_OK : discover(issuer, client, discovered_url, error);
    if (status == STATUS_OK)
        status = get(client, given_url ? given_url : discovered_url, &reply, error);
    if (status == STATUS_OK && reply.status != 200) {
        status =
            fail(error, STATUS_UNAVAILABLE, "its address answers with status %ld", reply.status);
    }
    if (status == STATUS_OK)
        status = key_set_parse(buffer_bytes(&reply.body), keys, error);
    http_reply_free(&reply);
    http_client_close(client);
    if (status != STATUS_OK) {
        return fail(error, STATUS_UNAVAILABLE,
                    "cannot get the key set of %s (see ACTIONS_TOKEN_JWKS_URL): %s", issuer->name,
                    error->message);
    }
    return STATUS_OK;
}

/* With the fetch lock held. */
static void fetch(struct issuer *issuer)
{
    struct key_set *keys = NULL;
    issuer->outcome = download_keys(issuer, &keys, &issuer->failure);
    if (issuer->outcome == STATUS_OK) {
        pthread_rwlock_wrlock(&issuer->keys_lock);
        issuer->withdrawals += !key_set_keeps(keys, issuer->keys);
        key_set_free(issuer->keys);
        issuer->keys = keys;
        pthread_rwlock_unlock(&issuer->keys_lock);
        issuer->fetched_at = clock_now(issuer->runtime->clock);
    }
    issuer->fetch_count++;
}

static bool take_ration(struct issuer *issuer)
{
    int64_t now = clock_now(issuer->runtime->clock);
    int64_t used_until = issuer->ration_used_until > now ? issuer->ration_used_until : now;
    if (used_until + FETCH_INTERVAL_MS - now > (int64_t)FETCH_BURST * FETCH_INTERVAL_MS)
        return false;
    issuer->ration_used_until = used_until + FETCH_INTERVAL_MS;
    return true;
}

/* Gives the outcome of the latest fetch, which is a new one if the ration allows. */
static enum status fetch_unless_done(struct issuer *issuer, uint64_t seen_count,
                                     struct error *error)
{
    pthread_mutex_lock(&issuer->fetch_lock);
    if (issuer->fetch_count == seen_count && take_ration(issuer))
        fetch(issuer);
    enum status status = issuer->outcome;
    *error = issuer->failure;
    pthread_mutex_unlock(&issuer->fetch_lock);
    return status;
}

void issuer_refresh(struct issuer *issuer)
{
    pthread_mutex_lock(&issuer->fetch_lock);
    if (issuer->fetched_at &&
        clock_now(issuer->runtime->clock) - issuer->fetched_at >= KEY_SET_LIFETIME_MS) {
        fetch(issuer);
        if (issuer->outcome != STATUS_OK) {
            log_event(issuer->runtime->log, LOG_WARNING, "keeping the issuer's last key set",
                      LOG_TEXT("error", issuer->failure.message));
        }
    }
    pthread_mutex_unlock(&issuer->fetch_lock);
}

static bool refresh_step(void *issuer)
{
    issuer_refresh(issuer);
    return false;
}

struct issuer *issuer_open(const struct runtime *runtime)
{
    struct issuer *issuer = allocate(sizeof *issuer);
    issuer->runtime = runtime;
    issuer->name = duplicate_text(runtime->settings->actions_token_issuer);
    for (size_t size = strlen(issuer->name); size > 1 && issuer->name[size - 1] == '/';)
        issuer->name[--size] = '\0';
    pthread_mutex_init(&issuer->fetch_lock, NULL);
    pthread_rwlock_init(&issuer->keys_lock, NULL);
    if (!clock_is_stepped(runtime->clock))
        issuer->refresher = worker_start("key set", refresh_step, issuer, MINUTE_MS);
    return issuer;
}

void issuer_close(struct issuer *issuer)
{
    worker_stop(issuer->refresher);
    key_set_free(issuer->keys);
    pthread_rwlock_destroy(&issuer->keys_lock);
    pthread_mutex_destroy(&issuer->fetch_lock);
    free(issuer->name);
    free(issuer);
}

uint64_t issuer_withdrawals(const struct issuer *issuer)
{
    return issuer->withdrawals;
}

static bool is_wanted(const json_t *audience, const char *wanted_list)
{
    char *copy = duplicate_text(wanted_list);
    bool is_found = false;
    for (char *rest = copy; rest && !is_found && json_string_length(audience) > 0;)
        is_found = strcmp(text_trim(strsep(&rest, ",")), json_string_value(audience)) == 0;
    free(copy);
    return is_found;
}

/* `aud` is one string or a list of them. */
static bool names_audience(const json_t *claims, const char *wanted_list)
{
    const json_t *audiences = json_object_get(claims, "aud");
    bool is_found = is_wanted(audiences, wanted_list);
    for (size_t index = 0; index < json_array_size(audiences) && !is_found; index++)
        is_found = is_wanted(json_array_get(audiences, index), wanted_list);
    return is_found;
}

static enum status check_claims(const struct issuer *issuer, const struct jwt *jwt,
                                struct error *error)
{
    const char *named = member_text(jwt->claims, "iss");
    if (!*named) {
        return fail(error, STATUS_UNAUTHENTICATED,
                    "the token names no issuer, so its runner must vouch for it with "
                    "RUNNER_CACHE_SECRET");
    }
    const char *rest = text_after(named, issuer->name);
    if (!rest || (*rest && strcmp(rest, "/") != 0)) {
        return fail(error, STATUS_UNAUTHENTICATED,
                    "the token's issuer is '%.200s', but ACTIONS_TOKEN_ISSUER is '%s'", named,
                    issuer->name);
    }
    if (strcmp(member_text(jwt->header, "alg"), "RS256") != 0)
        return fail(error, STATUS_UNAUTHENTICATED, "the token's algorithm is not RS256");
    const char *audiences = issuer->runtime->settings->actions_token_audience;
    if (audiences && !names_audience(jwt->claims, audiences)) {
        return fail(error, STATUS_UNAUTHENTICATED,
                    "the token names no audience in ACTIONS_TOKEN_AUDIENCE");
    }
    return STATUS_OK;
}

static enum status check_signature(struct issuer *issuer, const struct jwt *jwt,
                                   struct error *error)
{
    pthread_rwlock_rdlock(&issuer->keys_lock);
    enum status status = key_set_verify(issuer->keys, jwt, error);
    pthread_rwlock_unlock(&issuer->keys_lock);
    return status;
}

enum status issuer_verify(struct issuer *issuer, const struct jwt *jwt, struct error *error)
{
    uint64_t seen_count = issuer->fetch_count;
    enum status status = check_claims(issuer, jwt, error);
    if (status == STATUS_OK)
        status = check_signature(issuer, jwt, error);
    if (status == STATUS_ABSENT) {
        status = fetch_unless_done(issuer, seen_count, error);
        if (status == STATUS_OK)
            status = check_signature(issuer, jwt, error);
    }
    return status == STATUS_ABSENT ? STATUS_UNAUTHENTICATED : status;
}
