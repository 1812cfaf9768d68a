/* Without a token GitHub allows 60 calls an hour from an address, and may ban one that goes on
 * after that. So no call is made while the limit is used up, nor soon after a failure. */
#include "engine/access/github.h"

#include "base/http_client.h"
#include "base/memory.h"
#include "base/text.h"

#include <jansson.h>
#include <stdlib.h>

enum {
    CALL_TIMEOUT_MS = 4 * SECOND_MS,
    LONGEST_BACKOFF_MS = 5 * MINUTE_MS,
    URL_MAX_BYTES = 2 * KIB,
};

struct github {
    const struct runtime *runtime;
    _Atomic bool token_is_refused;

    pthread_mutex_t lock;
    int64_t percent_left; /* of the rate limit, until it is reset */
    int64_t reset_at;
    int64_t backoff_ms;
    int64_t paused_until;
    struct error failure; /* that caused the pause */
};

struct github *github_open(const struct runtime *runtime)
{
    struct github *github = allocate(sizeof *github);
    github->runtime = runtime;
    pthread_mutex_init(&github->lock, NULL);
    return github;
}

void github_close(struct github *github)
{
    pthread_mutex_destroy(&github->lock);
    free(github);
}

bool github_has_token(const struct github *github)
{
    return github->runtime->settings->github_api_token && !github->token_is_refused;
}

static bool take_id(json_int_t number, char id[GITHUB_ID_MAX_BYTES + 1])
{
    return number > 0 && text_format(id, GITHUB_ID_MAX_BYTES + 1, "%" JSON_INTEGER_FORMAT, number);
}

bool github_read_reply(struct bytes body, struct sighting *found)
{
    json_t *reply = json_loadb(body.data, body.size, 0, NULL);
    const char *name = NULL;
    json_int_t owner = 0;
    json_int_t repository = 0;
    *found = (struct sighting){0};
    bool is_sound = json_unpack(reply, "{s:s, s:I, s:{s:I}}", "full_name", &name, "id", &repository,
                                "owner", "id", &owner) == 0
                        ? take_id(repository, found->ids.repository)
                        : json_unpack(reply, "{s:s, s:I}", "login", &name, "id", &owner) == 0;
    is_sound = is_sound && take_id(owner, found->ids.owner) &&
               text_copy(found->name, sizeof found->name, name);
    json_decref(reply);
    return is_sound;
}

/* Another GitHub counts its ids from 1 too, so those of github.com would admit the wrong owner. */
static bool knows_the_issuers_ids(const struct settings *settings)
{
    return issuer_is_github(settings->actions_token_issuer) ||
           strcmp(settings->github_api_url, GITHUB_API) != 0;
}

static enum status check_turn(struct github *github, enum call_purpose purpose, struct error *error)
{
    if (!knows_the_issuers_ids(github->runtime->settings))
        return fail(error, STATUS_UNAVAILABLE, "GITHUB_API_URL is not set to the issuer's GitHub");
    int64_t now = clock_now(github->runtime->clock);
    enum status status = STATUS_OK;
    pthread_mutex_lock(&github->lock);
    if (now < github->reset_at && github->percent_left <= purpose)
        status = fail(error, STATUS_UNAVAILABLE, "GitHub's rate limit is used up for this hour");
    else if (now < github->paused_until)
        status = fail(error, STATUS_UNAVAILABLE, "%s", github->failure.message);
    pthread_mutex_unlock(&github->lock);
    return status;
}

/* Negative if the header is missing or is not a plausible number. */
static int64_t header_number(const struct http_reply *reply, const char *name)
{
    const char *text = http_reply_header(reply, name);
    int64_t number = 0;
    return text && parse_count(text, &number) && number <= UINT32_MAX ? number : -1;
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    if (value > most)
        return most;
    return value < least ? least : value;
}

/* `failure` is NULL if GitHub gave an answer. No wait is longer than an hour, whatever it says. */
static void note_reply(struct github *github, const struct http_reply *reply,
                       const struct error *failure)
{
    int64_t now = clock_now(github->runtime->clock);
    int64_t limit = header_number(reply, "X-RateLimit-Limit");
    int64_t remaining = header_number(reply, "X-RateLimit-Remaining");
    int64_t reset_at = header_number(reply, "X-RateLimit-Reset") * SECOND_MS;
    int64_t retry_after_ms = header_number(reply, "Retry-After") * SECOND_MS;

    pthread_mutex_lock(&github->lock);
    if (limit > 0 && remaining >= 0) {
        github->percent_left = (100 * remaining + limit - 1) / limit;
        github->reset_at = clamp(reset_at, now + MINUTE_MS, now + HOUR_MS);
    }
    github->backoff_ms = failure ? clamp(2 * github->backoff_ms, SECOND_MS, LONGEST_BACKOFF_MS) : 0;
    if (failure) {
        github->paused_until = now + clamp(retry_after_ms, github->backoff_ms, HOUR_MS);
        github->failure = *failure;
    }
    pthread_mutex_unlock(&github->lock);
}

/* Replaces the reply. */
static enum status send_once(const struct github *github, const char *url, struct http_reply *reply,
                             struct error *error)
{
    struct buffer authorization = buffer_with_limit(SIZE_MAX);
    if (github_has_token(github))
        buffer_format(&authorization, "Authorization: Bearer %s",
                      github->runtime->settings->github_api_token);
    const char *headers[] = {"Accept: application/vnd.github+json", authorization.data, NULL};
    const struct http_exchange exchange = {
        .method = "GET", .url = url, .headers = headers, .timeout_ms = CALL_TIMEOUT_MS};

    /* Calls are rare, so a connection is not worth its memory in between. */
    struct http_client *client = http_client_open(1);
    http_reply_free(reply);
    enum status status = http_client_send(client, &exchange, reply, error);
    http_client_close(client);
    buffer_free(&authorization);
    return status;
}

static enum status get(struct github *github, char url[URL_MAX_BYTES], struct http_reply *reply,
                       struct error *error)
{
    enum status status = send_once(github, url, reply, error);
    if (status == STATUS_OK && reply->status == 401 && github_has_token(github)) {
        log_message(github->runtime->log, LOG_WARNING,
                    "GitHub refuses GITHUB_API_TOKEN, so only public names can be looked up");
        github->token_is_refused = true;
        status = send_once(github, url, reply, error);
    }
    /* The token goes nowhere but to the API. */
    const char *location = reply->status == 301 ? http_reply_header(reply, "Location") : NULL;
    const char *path =
        location ? text_after(location, github->runtime->settings->github_api_url) : NULL;
    if (status == STATUS_OK && path && *path == '/' && text_copy(url, URL_MAX_BYTES, location))
        status = send_once(github, url, reply, error);
    return status;
}

static enum status read_answer(const struct http_reply *reply, struct sighting *found,
                               struct error *error)
{
    /* A repository that is blocked for legal reasons is 451. */
    if (reply->status == 404 || reply->status == 451)
        return fail(error, STATUS_ABSENT, "GitHub does not show it");
    if (reply->status != 200)
        return fail(error, STATUS_UNAVAILABLE, "GITHUB_API_URL answers with status %ld",
                    reply->status);
    if (!github_read_reply(bytes_of_text(buffer_text(&reply->body)), found))
        return fail(error, STATUS_UNAVAILABLE, "GITHUB_API_URL does not answer as GitHub's API");
    return STATUS_OK;
}

enum status github_ask(struct github *github, enum call_purpose purpose, const char *collection,
                       const char *item, struct sighting *found, struct error *error)
{
    enum status status = check_turn(github, purpose, error);
    if (status != STATUS_OK)
        return status;

    char url[URL_MAX_BYTES];
    struct http_reply reply = {0};
    text_format(url, sizeof url, "%s/%s/%s", github->runtime->settings->github_api_url, collection,
                item);
    status = get(github, url, &reply, error);
    if (status == STATUS_OK)
        status = read_answer(&reply, found, error);
    found->at = clock_now(github->runtime->clock);
    note_reply(github, &reply, status == STATUS_UNAVAILABLE ? error : NULL);
    http_reply_free(&reply);
    return status;
}
