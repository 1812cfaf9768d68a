/* How S3's requests are signed, and what its refusals mean. */
#include "store/s3/s3.h"

#include "base/crypto.h"
#include "base/text.h"
#include "store/wire/signer.h"

static void append_path(struct buffer *path, const struct endpoint *endpoint, const char *name)
{
    buffer_append_text(path, endpoint->path);
    if (name || path->size == 0)
        buffer_append_text(path, "/");
    if (name)
        buffer_append_url_escaped(path, name, "/");
}

static struct v4_request request_by(const struct s3 *s3, const struct credentials *credentials)
{
    return (struct v4_request){.dialect = &v4_amazon,
                               .identity = credentials->id,
                               .region = s3->region,
                               .service = "s3",
                               .time_ms = clock_now(&s3->wire.clock)};
}

static const char *session_token(const struct credentials *credentials)
{
    return *credentials->token ? credentials->token : NULL;
}

static void prepare(const struct wire *wire, struct attempt *attempt)
{
    const struct call *call = &attempt->call;
    struct v4_request request = request_by((const struct s3 *)wire, &attempt->credentials);
    append_path(&attempt->path, &wire->endpoint, call->name);
    request.method = call->method;
    request.endpoint = &wire->endpoint;
    request.path = buffer_text(&attempt->path);
    memcpy(request.query, call->query, sizeof request.query);
    memcpy(request.headers, call->headers, sizeof request.headers);

    /* A source is covered by its MD5, which is signed. */
    struct digest digest = sha256(call->body.size ? call->body : bytes_of_text(""));
    char digits[HEX_TEXT_BYTES(sizeof digest)];
    hex_encode(BYTES_OF(digest), digits);
    request.payload_hash = call->source ? UNSIGNED_PAYLOAD : digits;

    char time[V4_TIME_BYTES];
    v4_format_time(request.time_ms, time);
    const struct pair added[] = {{"x-amz-content-sha256", request.payload_hash},
                                 {"x-amz-date", time},
                                 {"content-md5", call->source ? call->md5.text : NULL},
                                 {"x-amz-security-token", session_token(&attempt->credentials)}};
    for (size_t index = 0; index < COUNT_OF(added); index++) {
        if (!added[index].value)
            continue;
        pairs_add(request.headers, added[index].name, added[index].value);
        attempt_add_header(attempt, added[index].name, added[index].value);
    }
    struct buffer authorization = buffer_with_limit(SIZE_MAX);
    v4_authorize(&request, attempt->credentials.secret, &authorization);
    attempt_add_header(attempt, "authorization", authorization.data);
    buffer_free(&authorization);
}

enum status s3_sign_url(struct bucket *bucket, const char *name, int64_t *lifetime_ms,
                        struct buffer *url, struct error *error)
{
    struct s3 *s3 = s3_of(bucket);
    struct credentials credentials;
    if (credential_cache_get(s3->wire.credentials, &credentials, error) != STATUS_OK)
        return STATUS_CONFLICT;
    struct v4_request request = request_by(s3, &credentials);
    enum status status =
        credentials_limit_lifetime(&credentials, request.time_ms, lifetime_ms, error);
    if (status != STATUS_OK)
        return status;

    struct buffer path = buffer_with_limit(SIZE_MAX);
    struct buffer text = buffer_with_limit(SIZE_MAX);
    append_path(&path, &s3->wire.download_endpoint, name);
    request.method = "GET";
    request.endpoint = &s3->wire.download_endpoint;
    request.path = buffer_text(&path);
    pairs_add(request.query, "X-Amz-Security-Token", session_token(&credentials));
    v4_begin_url(&request, *lifetime_ms, url, &text);
    v4_append_hmac(&request, credentials.secret, buffer_bytes(&text), url);
    buffer_free(&text);
    buffer_free(&path);
    return url->overflowed ? fail(error, STATUS_CONFLICT, "the signed URL is too long") : STATUS_OK;
}

static const struct meaning meanings[] = {
    {"InternalError", VERDICT_TRY_AGAIN, NULL},
    {"OperationAborted", VERDICT_TRY_AGAIN, NULL},
    {"RequestTimeout", VERDICT_TRY_AGAIN, NULL},
    {"ServiceUnavailable", VERDICT_TRY_AGAIN, NULL},
    {"SlowDown", VERDICT_TRY_AGAIN, NULL},
    {"BadDigest", VERDICT_TRY_AGAIN, DAMAGED_IN_TRANSIT},
    {"InvalidDigest", VERDICT_TRY_AGAIN, DAMAGED_IN_TRANSIT}, /* Garage's word for it */
    {"XAmzContentSHA256Mismatch", VERDICT_TRY_AGAIN, DAMAGED_IN_TRANSIT},
    {"ExpiredToken", VERDICT_RENEW_CREDENTIALS, "the session token has expired"},
    {"TokenRefreshRequired", VERDICT_RENEW_CREDENTIALS, "the session token has expired"},
    {"InvalidToken", VERDICT_RENEW_CREDENTIALS, "the session token is wrong"},
    {"InvalidTokenId", VERDICT_RENEW_CREDENTIALS, "the session token is wrong"},
    {"InvalidAccessKeyId", VERDICT_RENEW_CREDENTIALS, "the access key is unknown"},
    {"NoSuchBucket", VERDICT_REFUSED, "the bucket does not exist: check STORAGE_S3_BUCKET"},
    {"RequestTimeTooSkewed", VERDICT_REFUSED, "this host's clock is wrong"},
    {"SignatureDoesNotMatch", VERDICT_REFUSED,
     "the secret key is wrong, or a proxy changes the host or the path"},
    {0},
};

/* S3 sends 200 as soon as it starts on a long operation, and may then report an error or break off.
 */
static enum verdict judge_success(const struct call *call, struct answer *answer)
{
    struct bytes body = buffer_bytes(&answer->reply.body);
    struct error error;
    refusal_read(body, &answer->refusal);
    if (*answer->refusal.code)
        return VERDICT_REFUSED;
    if (xml_read_fields(body, call->result, NULL, 0, &error) == STATUS_OK)
        return VERDICT_DONE;
    text_copy(answer->refusal.message, sizeof answer->refusal.message, error.message);
    return VERDICT_TRY_AGAIN;
}

static enum verdict judge(const struct call *call, struct answer *answer, enum verdict suggested)
{
    if (suggested == VERDICT_DONE && call->result)
        suggested = judge_success(call, answer);
    const struct meaning *meaning = meaning_of(meanings, answer);
    return meaning ? meaning->verdict : suggested;
}

static void explain(const struct wire *wire, const struct call *call, const struct answer *answer,
                    struct buffer *advice)
{
    const char *ours = ((const struct s3 *)wire)->region;
    const char *theirs = http_reply_header(&answer->reply, "x-amz-bucket-region");
    const struct meaning *meaning = meaning_of(meanings, answer);
    long status = answer->reply.status;
    if (!theirs)
        theirs = answer->refusal.region;

    if (meaning && meaning->advice)
        buffer_append_text(advice, meaning->advice);
    else if ((status / 100 == 3 || status == 400) && *theirs && strcmp(theirs, ours) != 0)
        buffer_format(advice, "the bucket is in region %s, not %s: set AWS_REGION", theirs, ours);
    else if (status / 100 == 3)
        buffer_append_text(advice, "the bucket is elsewhere: check AWS_REGION and the endpoint");
    else if (status == 403 || answer_has_code(answer, "AccessDenied"))
        buffer_format(advice, "the credentials need the right %s", call->right);
}

static bool found_nothing(const struct answer *answer)
{
    return answer_has_code(answer, "NoSuchKey");
}

const struct wire_type s3_wire_type = {
    .prepare = prepare, .judge = judge, .explain = explain, .found_nothing = found_nothing};
