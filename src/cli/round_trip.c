/* Messages name a URL's origin only: the rest of it is the authority to read or write. */
#include "cli/round_trip.h"

#include "api/api.h"
#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>

#define V1_PATH "_apis/artifactcache/"
#define V2_PATH "twirp/github.actions.results.api.v1.CacheService/"
#define VERSION "actions-cached-check"
#define JSON_TYPE "Content-Type: application/json"
#define BROKEN_TRANSFER "small calls pass and a large one does not: look at proxies and the MTU."

enum {
    CALL_TIMEOUT_MS = 40 * SECOND_MS, /* a save may wait 30 s for the database */
    LINE_BYTES = 512,
    HEADER_MAX_BYTES = 32 * 1024,
};

/* A round trip under way. After the first failure every further step does nothing. */
struct attempt {
    const struct round_trip *trip;
    const char *step;
    json_t *answer; /* the latest reply, if it was JSON */
    enum status status;
    struct error *error;
};

static void fail_step(struct attempt *attempt, const char *what_happened, const char *likely_cause)
{
    if (attempt->status != STATUS_OK)
        return;
    attempt->status =
        fail(attempt->error, STATUS_UNAVAILABLE, "%s failed: %.200s\nLikely cause: %s",
             attempt->step, what_happened, likely_cause);
}

static const char *cause_of_status(long status)
{
    switch (status) {
    case 401:
        return "the token has expired, is another server's, or is not from ACTIONS_TOKEN_ISSUER; "
               "or a proxy drops the Authorization header.";
    case 403:
        return "the token may not do this (see ALLOWED_REPOSITORIES, and the server's log), or a "
               "proxy refuses the request.";
    case 404:
    case 405:
    case 501:
        return "another program answers at this URL, or a proxy refuses this path or method.";
    case 413:
        return "a proxy limits request bodies (in nginx, set client_max_body_size 0).";
    case 502:
    case 503:
    case 504:
        return "a proxy cannot reach the server, or the server its database or store.";
    default:
        return status / 100 == 3 ? "something redirects this URL: use the address it leads to."
                                 : "the server's log has it.";
    }
}

/* The peer's own words, made safe for a terminal. */
static void describe_reply(const struct attempt *attempt, long status, char text[LINE_BYTES])
{
    const char *message = json_string_value(json_object_get(attempt->answer, "message"));
    if (!message)
        message = json_string_value(json_object_get(attempt->answer, "msg"));
    text_format(text, LINE_BYTES, "status %ld%s%s", status, message ? ", " : "",
                message ? message : "");
    for (; *text; text++)
        if (iscntrl((unsigned char)*text))
            *text = ' ';
}

/* Leaves `reply` for the caller to free. */
static void send_request(struct attempt *attempt, struct http_exchange request,
                         struct http_reply *reply, const char *cause_if_no_reply)
{
    if (text_after(request.url, attempt->trip->base_url)) {
        request.without_proxy = attempt->trip->is_local;
        request.pinned_key = attempt->trip->pinned_key;
    }
    struct error failure;
    if (http_client_send(attempt->trip->client, &request, reply, &failure) != STATUS_OK) {
        fail_step(attempt, failure.message, cause_if_no_reply);
        return;
    }

    json_decref(attempt->answer);
    attempt->answer = json_loadb(buffer_text(&reply->body), reply->body.size, 0, NULL);
    bool refused = json_is_false(json_object_get(attempt->answer, "ok")) &&
                   json_object_get(attempt->answer, "message");
    if (reply->status / 100 != 2 || refused) {
        char text[LINE_BYTES];
        describe_reply(attempt, reply->status, text);
        fail_step(attempt, text, cause_of_status(refused ? 403 : reply->status));
    }
}

static void call(struct attempt *attempt, const char *step, const char *method, const char *path,
                 const char *header, struct bytes body)
{
    if (attempt->status != STATUS_OK)
        return;
    attempt->step = step;

    struct buffer url = buffer_with_limit(HEADER_MAX_BYTES);
    struct buffer authorization = buffer_with_limit(HEADER_MAX_BYTES);
    buffer_format(&url, "%s%s", attempt->trip->base_url, path);
    buffer_format(&authorization, "Authorization: Bearer %s", attempt->trip->token);
    bool transfer = strcmp(method, "PATCH") == 0;
    /* Marked as forwarded already, so that a job that is not admitted is told so. Otherwise this
     * would be a check of GitHub's cache. */
    const char *forwarded = FORWARDED_HEADER ": " FORWARDED_MARK;
    const char *headers[] = {buffer_text(&authorization), forwarded, header,
                             transfer ? "Content-Type: application/octet-stream" : NULL, NULL};
    struct http_exchange request = {.method = method,
                                    .url = buffer_text(&url),
                                    .headers = headers,
                                    .timeout_ms = transfer ? 0 : CALL_TIMEOUT_MS,
                                    .body = body};
    struct http_reply reply = {0};
    send_request(attempt, request, &reply,
                 transfer
                     ? BROKEN_TRANSFER
                     : "the server is not running, listens on loopback only (see HOST), is behind "
                       "a firewall, or has a certificate that this machine does not trust.");
    http_reply_free(&reply);
    buffer_free(&authorization);
    buffer_free(&url);
}

/* Posts the key, the version and the payload's size, which are all that any call needs. */
static void post(struct attempt *attempt, const char *step, const char *path,
                 const char *size_member)
{
    char size[LINE_BYTES] = "";
    if (size_member)
        text_format(size, sizeof size, ",\"%s\":%zu", size_member, attempt->trip->payload.size);
    char body[LINE_BYTES];
    text_format(body, sizeof body, "{\"key\":\"%s\",\"version\":\"" VERSION "\"%s}",
                attempt->trip->key, size);
    call(attempt, step, "POST", path, JSON_TYPE, bytes_of_text(body));
}

static size_t origin_size(const char *url)
{
    const char *host = strstr(url, "://");
    host = host ? host + 3 : url;
    return (size_t)(host - url) + strcspn(host, "/?");
}

/* Sends `request` to the URL in the latest answer's `member`. */
static void follow(struct attempt *attempt, const char *member, struct http_exchange request,
                   struct http_reply *reply)
{
    request.url = json_string_value(json_object_get(attempt->answer, member));
    size_t size = origin_size(request.url);
    bool elsewhere = size != origin_size(attempt->trip->base_url) ||
                     memcmp(request.url, attempt->trip->base_url, size) != 0;
    char cause[LINE_BYTES];
    if (elsewhere) {
        text_format(cause, sizeof cause,
                    "the server hands out URLs on %.*s, which does not work from here: correct "
                    "API_BASE_URL, or the proxy's Host and X-Forwarded-Proto headers.",
                    (int)size, request.url);
    }
    send_request(attempt, request, reply, elsewhere ? cause : BROKEN_TRANSFER);
}

static bool answer_has_url(struct attempt *attempt, const char *member, const char *likely_cause)
{
    const char *url = json_string_value(json_object_get(attempt->answer, member));
    if (!url || !(text_after(url, "http://") || text_after(url, "https://")))
        fail_step(attempt, "the reply has no URL", likely_cause);
    return attempt->status == STATUS_OK;
}

static void upload_blob(struct attempt *attempt)
{
    if (!answer_has_url(attempt, "signed_upload_url", cause_of_status(404)))
        return;
    attempt->step = "upload";
    const char *headers[] = {"x-ms-blob-type: BlockBlob", "Content-Type: application/octet-stream",
                             NULL};
    struct http_exchange request = {
        .method = "PUT", .headers = headers, .body = attempt->trip->payload};
    struct http_reply reply = {0};
    follow(attempt, "signed_upload_url", request, &reply);
    http_reply_free(&reply);
}

static void download(struct attempt *attempt, const char *member)
{
    if (!answer_has_url(attempt, member,
                        "the entry just saved is a miss: the token may not read, replicas do not "
                        "share one database and store, or the store is failing."))
        return;
    attempt->step = "download";
    struct bytes payload = attempt->trip->payload;
    struct http_exchange request = {.method = "GET", .reply_limit_bytes = 2 * payload.size};
    struct http_reply reply = {0};
    follow(attempt, member, request, &reply);
    if (reply.body.size != payload.size ||
        memcmp(buffer_text(&reply.body), payload.data, payload.size) != 0) {
        fail_step(attempt, "the bytes differ from those saved",
                  "a proxy alters bodies, or answers in the server's place.");
    }
    http_reply_free(&reply);
}

static void save_v1(struct attempt *attempt)
{
    post(attempt, "reserve", V1_PATH "caches", "cacheSize");
    int64_t id = json_integer_value(json_object_get(attempt->answer, "cacheId"));
    if (id == 0)
        fail_step(attempt, "the reply has no cacheId", cause_of_status(404));

    char path[LINE_BYTES];
    char range[LINE_BYTES];
    text_format(path, sizeof path, V1_PATH "caches/%" PRId64, id);
    text_format(range, sizeof range, "Content-Range: bytes 0-%zu/*",
                attempt->trip->payload.size - 1);
    call(attempt, "upload", "PATCH", path, range, attempt->trip->payload);
    post(attempt, "finalize", path, "size");
}

static void restore_v1(struct attempt *attempt)
{
    char path[LINE_BYTES];
    text_format(path, sizeof path, V1_PATH "cache?keys=%s&version=" VERSION, attempt->trip->key);
    call(attempt, "lookup", "GET", path, NULL, (struct bytes){0});
    download(attempt, "archiveLocation");
}

static void save_v2(struct attempt *attempt)
{
    post(attempt, "reserve", V2_PATH "CreateCacheEntry", NULL);
    upload_blob(attempt);
    post(attempt, "finalize", V2_PATH "FinalizeCacheEntryUpload", "size_bytes");
}

static void restore_v2(struct attempt *attempt)
{
    post(attempt, "lookup", V2_PATH "GetCacheEntryDownloadURL", NULL);
    download(attempt, "signed_download_url");
}

static enum status run(const struct round_trip *trip, void (*save)(struct attempt *),
                       void (*restore)(struct attempt *), struct round_trip_times *times,
                       struct error *error)
{
    struct attempt attempt = {.trip = trip, .error = error};
    int64_t started = monotonic_us();
    save(&attempt);
    int64_t saved = monotonic_us();
    restore(&attempt);
    *times = (struct round_trip_times){saved - started, monotonic_us() - saved};
    json_decref(attempt.answer);
    return attempt.status;
}

enum status round_trip_v1(const struct round_trip *trip, struct round_trip_times *times,
                          struct error *error)
{
    return run(trip, save_v1, restore_v1, times, error);
}

enum status round_trip_v2(const struct round_trip *trip, struct round_trip_times *times,
                          struct error *error)
{
    return run(trip, save_v2, restore_v2, times, error);
}
