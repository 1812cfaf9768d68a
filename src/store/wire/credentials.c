#include "store/wire/credentials.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/wire/replies.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define REFRESH_AHEAD_MS (15 * MINUTE_MS)
/* Credentials with no stated end may come from a file that something else rewrites. */
#define REREAD_MS MINUTE_MS
#define PAUSE_AFTER_FAILURE_MS (10 * SECOND_MS)
/* For a request on its way, and for clocks that differ. */
#define EXPIRY_MARGIN_MS (30 * SECOND_MS)
/* A hit can be downloaded for at least this long. */
#define SHORTEST_URL_MS (10 * MINUTE_MS)
#define ASK_TIMEOUT_MS (4 * SECOND_MS)

struct credential_cache {
    credential_fetcher *fetch;
    void *context;
    const struct clock *clock;
    struct log *log;

    pthread_mutex_t lock; /* guards the rest; never held during a fetch */
    pthread_cond_t fetched;
    bool is_fetching;
    uint64_t fetch_count;
    enum status last_status;
    struct error last_error;
    struct credentials current;
    int64_t refresh_ms;
};

struct credential_cache *credential_cache_open(credential_fetcher *fetch, void *context,
                                               const struct clock *clock, struct log *log)
{
    struct credential_cache *cache = allocate(sizeof *cache);
    cache->fetch = fetch;
    cache->context = context;
    cache->clock = clock;
    cache->log = log;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->fetched, NULL);
    return cache;
}

void credential_cache_close(struct credential_cache *cache)
{
    pthread_cond_destroy(&cache->fetched);
    pthread_mutex_destroy(&cache->lock);
    explicit_bzero(cache, sizeof *cache);
    free(cache);
}

/* Metadata servers give the same credentials until shortly before they expire, so near the end we
 * ask each time that half of what was left has passed. */
static int64_t refresh_time(int64_t now_ms, int64_t expires_ms)
{
    if (expires_ms == NEVER_EXPIRES)
        return now_ms + REREAD_MS;
    return MAX(expires_ms - REFRESH_AHEAD_MS, now_ms + (expires_ms - now_ms) / 2);
}

static bool still_work(const struct credential_cache *cache)
{
    return clock_now(cache->clock) < cache->current.expires_ms;
}

/* Is called, and returns, with the lock held. */
static void refresh(struct credential_cache *cache)
{
    struct credentials fresh = {0};
    struct error error = {""};
    cache->is_fetching = true;
    pthread_mutex_unlock(&cache->lock);
    enum status status = cache->fetch(cache->context, &fresh, &error);
    int64_t now_ms = clock_now(cache->clock);
    if (status == STATUS_OK && fresh.expires_ms <= now_ms)
        status = fail(&error, STATUS_DENIED,
                      "the credentials have expired by the time they arrive: check the clock");
    pthread_mutex_lock(&cache->lock);

    if (status == STATUS_OK) {
        cache->current = fresh;
        cache->refresh_ms = refresh_time(now_ms, fresh.expires_ms);
    } else if (still_work(cache)) {
        cache->refresh_ms = MIN(now_ms + PAUSE_AFTER_FAILURE_MS, cache->current.expires_ms);
        log_event(cache->log, LOG_WARNING, "cannot refresh the bucket's credentials yet",
                  LOG_TEXT("error", error.message));
    }
    cache->last_status = status;
    cache->last_error = error;
    cache->is_fetching = false;
    cache->fetch_count++;
    pthread_cond_broadcast(&cache->fetched);
}

enum status credential_cache_get(struct credential_cache *cache, struct credentials *credentials,
                                 struct error *error)
{
    pthread_mutex_lock(&cache->lock);
    if (!cache->is_fetching && clock_now(cache->clock) >= cache->refresh_ms)
        refresh(cache);
    uint64_t seen = cache->fetch_count;
    while (cache->is_fetching && cache->fetch_count == seen && !still_work(cache))
        pthread_cond_wait(&cache->fetched, &cache->lock);

    enum status status = cache->last_status;
    if (status == STATUS_OK || still_work(cache)) {
        status = STATUS_OK;
        *credentials = cache->current;
    } else {
        *error = cache->last_error;
    }
    pthread_mutex_unlock(&cache->lock);
    return status;
}

void credential_cache_reject(struct credential_cache *cache, const struct credentials *refused)
{
    pthread_mutex_lock(&cache->lock);
    if (strcmp(cache->current.id, refused->id) == 0 &&
        strcmp(cache->current.token, refused->token) == 0) {
        cache->current.expires_ms = 0;
        cache->refresh_ms = 0;
    }
    pthread_mutex_unlock(&cache->lock);
}

static bool copy_word(char *destination, size_t capacity, const char *text)
{
    if (!text)
        return true;
    for (const char *letter = text; *letter; letter++)
        if (!isgraph((unsigned char)*letter))
            return false;
    return text_copy(destination, capacity, text);
}

enum status credentials_fill(struct credentials *credentials, const char *id, const char *secret,
                             const char *token, const char *source, struct error *error)
{
    /* The secret is never sent, so it may hold anything. */
    if (copy_word(credentials->id, sizeof credentials->id, id) &&
        copy_word(credentials->token, sizeof credentials->token, token) &&
        (!secret || text_copy(credentials->secret, sizeof credentials->secret, secret)))
        return STATUS_OK;
    return fail(error, STATUS_INVALID,
                "the credentials from %s are too long, or hold a blank or a control character",
                source);
}

enum status credentials_limit_lifetime(const struct credentials *credentials, int64_t now_ms,
                                       int64_t *lifetime_ms, struct error *error)
{
    if (credentials->may_end_early)
        return fail(error, STATUS_CONFLICT, "the credentials do not say when they expire");
    int64_t left_ms = credentials->expires_ms - now_ms - EXPIRY_MARGIN_MS;
    if (left_ms < MIN(*lifetime_ms, SHORTEST_URL_MS))
        return fail(error, STATUS_CONFLICT, "the credentials expire too soon to sign a URL");
    *lifetime_ms = MIN(*lifetime_ms, left_ms) / SECOND_MS * SECOND_MS;
    return STATUS_OK;
}

/* STS sends these with a 400. It may refuse a sound token while it cannot get the issuer's keys. */
static bool is_passing_refusal(const char *code)
{
    static const char *const codes[] = {"IDPCommunicationError", "InvalidIdentityToken",
                                        "RequestLimitExceeded", "Throttling",
                                        "ThrottlingException"};
    for (size_t index = 0; index < COUNT_OF(codes); index++)
        if (strcmp(code, codes[index]) == 0)
            return true;
    return false;
}

enum status credentials_ask(struct http_client *http, struct http_exchange exchange,
                            const char *source, struct http_reply *reply, struct error *error)
{
    if (exchange.timeout_ms == 0)
        exchange.timeout_ms = ASK_TIMEOUT_MS;
    if (http_client_send(http, &exchange, reply, error) != STATUS_OK)
        return fail(error, STATUS_UNAVAILABLE, "cannot reach %s: %s", source, error->message);
    if (reply->status == 200)
        return STATUS_OK;

    struct bucket_refusal refusal;
    refusal_read(buffer_bytes(&reply->body), &refusal);
    bool may_pass =
        reply->status >= 500 || reply->status == 429 || is_passing_refusal(refusal.code);
    return fail(error, may_pass ? STATUS_UNAVAILABLE : STATUS_DENIED, "%s answered %ld%s%s%s%s",
                source, reply->status, *refusal.code ? " " : "", refusal.code,
                *refusal.message ? ": " : "", refusal.message);
}

enum status credentials_post(struct http_client *http, const char *url,
                             const struct pair form[PAIRS_MAX], const char *source,
                             struct http_reply *reply, struct error *error)
{
    static const char *const headers[] = {"Content-Type: application/x-www-form-urlencoded", NULL};
    struct buffer body = buffer_with_limit(SIZE_MAX);
    buffer_append_query(&body, form);
    struct http_exchange exchange = {
        .method = "POST", .url = url, .headers = headers, .body = buffer_bytes(&body)};
    enum status status = credentials_ask(http, exchange, source, reply, error);
    buffer_free(&body);
    return status;
}

/* Azure's metadata services give the time of expiry, which also holds for a token from their cache.
 */
static bool read_expiry(const json_t *reply, int64_t asked_ms, int64_t *expires_ms)
{
    int64_t seconds;
    bool is_time = reply_read_count(json_object_get(reply, "expires_on"), &seconds);
    if ((!is_time && !reply_read_count(json_object_get(reply, "expires_in"), &seconds)) ||
        seconds > UINT32_MAX)
        return false;
    *expires_ms = (is_time ? 0 : asked_ms) + seconds * SECOND_MS;
    return true;
}

enum status credentials_read_token(struct bytes body, int64_t asked_ms, const char *source,
                                   struct credentials *credentials, struct error *error)
{
    json_t *reply = json_loadb(body.data, body.size, 0, NULL);
    const char *token = json_string_value(json_object_get(reply, "access_token"));
    enum status status =
        token && *token && read_expiry(reply, asked_ms, &credentials->expires_ms)
            ? credentials_fill(credentials, NULL, NULL, token, source, error)
            : fail(error, STATUS_INVALID, "%s gave no access_token, or no expiry", source);
    json_decref(reply);
    return status;
}

enum status token_file_read(const char *path, const char *setting, struct buffer *contents,
                            const char **token, struct error *error)
{
    if (file_read(path, contents, error) != STATUS_OK)
        return fail(error, STATUS_INVALID, "%s: %s", setting, error->message);
    *token = contents->data ? text_trim(contents->data) : "";
    if (!**token || strpbrk(*token, "\r\n"))
        return fail(error, STATUS_INVALID, "%s: %s does not hold one token", setting, path);
    return STATUS_OK;
}
