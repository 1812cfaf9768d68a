#include "store/wire/signer.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/text.h"

#include <inttypes.h>
#include <time.h>

enum {
    DATE_DIGITS = 8,
    CREDENTIAL_BYTES = 512,
};

struct v4_dialect {
    const char *algorithm;
    const char *terminator;
    struct {
        const char *algorithm, *credential, *date, *expires, *signed_headers, *signature;
    } parameters;
};

const struct v4_dialect v4_amazon = {
    .algorithm = "AWS4-HMAC-SHA256",
    .terminator = "aws4_request",
    .parameters = {"X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires",
                   "X-Amz-SignedHeaders", "X-Amz-Signature"},
};

const struct v4_dialect v4_google = {
    .algorithm = "GOOG4-RSA-SHA256",
    .terminator = "goog4_request",
    .parameters = {"X-Goog-Algorithm", "X-Goog-Credential", "X-Goog-Date", "X-Goog-Expires",
                   "X-Goog-SignedHeaders", "X-Goog-Signature"},
};

/* What both forms of signature derive from a request. */
struct terms {
    char time[V4_TIME_BYTES];
    char credential[CREDENTIAL_BYTES]; /* the identity, a slash and the scope */
    const char *scope;
    struct pair headers[PAIRS_MAX];
    size_t header_count;
    char header_names[PAIRS_MAX * 32];
};

void v4_format_time(int64_t time_ms, char text[V4_TIME_BYTES])
{
    time_t seconds = time_ms / SECOND_MS;
    struct tm parts;
    strftime(text, V4_TIME_BYTES, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts));
}

static void derive_terms(const struct v4_request *request, struct terms *terms)
{
    v4_format_time(request->time_ms, terms->time);
    REQUIRE(text_format(terms->credential, sizeof terms->credential, "%s/%.*s/%s/%s/%s",
                        request->identity, DATE_DIGITS, terms->time, request->region,
                        request->service, request->dialect->terminator));
    terms->scope = terms->credential + strlen(request->identity) + 1;

    struct pair headers[PAIRS_MAX];
    memcpy(headers, request->headers, sizeof headers);
    pairs_add(headers, "host", request->endpoint->host);
    terms->header_count = pairs_sort(headers, terms->headers);
    for (size_t index = 0, size = 0; index < terms->header_count; index++) {
        REQUIRE(text_format(terms->header_names + size, sizeof terms->header_names - size, "%s%s",
                            index ? ";" : "", terms->headers[index].name));
        size = strlen(terms->header_names);
    }
}

static void append_digest(struct buffer *buffer, struct digest digest)
{
    char digits[HEX_TEXT_BYTES(sizeof digest)];
    hex_encode(BYTES_OF(digest), digits);
    buffer_append_text(buffer, digits);
}

static void append_text_to_sign(const struct v4_request *request, const struct terms *terms,
                                struct buffer *text)
{
    struct buffer canonical = buffer_with_limit(SIZE_MAX);
    buffer_format(&canonical, "%s\n%s\n", request->method, request->path);
    buffer_append_query(&canonical, request->query);
    for (size_t index = 0; index < terms->header_count; index++)
        buffer_format(&canonical, "\n%s:%s", terms->headers[index].name,
                      terms->headers[index].value);
    buffer_format(&canonical, "\n\n%s\n%s", terms->header_names, request->payload_hash);

    buffer_format(text, "%s\n%s\n%s\n", request->dialect->algorithm, terms->time, terms->scope);
    append_digest(text, sha256(buffer_bytes(&canonical)));
    buffer_free(&canonical);
}

void v4_append_hmac(const struct v4_request *request, const char *secret, struct bytes text_to_sign,
                    struct buffer *signature)
{
    char seed[CREDENTIAL_BYTES];
    char time[V4_TIME_BYTES];
    REQUIRE(text_format(seed, sizeof seed, "AWS4%s", secret));
    v4_format_time(request->time_ms, time);

    struct digest key = hmac_sha256(bytes_of_text(seed), (struct bytes){time, DATE_DIGITS});
    key = hmac_sha256(BYTES_OF(key), bytes_of_text(request->region));
    key = hmac_sha256(BYTES_OF(key), bytes_of_text(request->service));
    key = hmac_sha256(BYTES_OF(key), bytes_of_text(request->dialect->terminator));
    append_digest(signature, hmac_sha256(BYTES_OF(key), text_to_sign));
}

void v4_authorize(const struct v4_request *request, const char *secret, struct buffer *value)
{
    struct terms terms;
    struct buffer text = buffer_with_limit(SIZE_MAX);
    derive_terms(request, &terms);
    append_text_to_sign(request, &terms, &text);
    buffer_format(value,
                  "%s Credential=%s, SignedHeaders=%s, Signature=", request->dialect->algorithm,
                  terms.credential, terms.header_names);
    v4_append_hmac(request, secret, buffer_bytes(&text), value);
    buffer_free(&text);
}

void v4_begin_url(const struct v4_request *request, int64_t lifetime_ms, struct buffer *url,
                  struct buffer *text_to_sign)
{
    const struct v4_dialect *dialect = request->dialect;
    struct terms terms;
    char seconds[24];
    derive_terms(request, &terms);
    text_format(seconds, sizeof seconds, "%" PRId64, lifetime_ms / SECOND_MS);

    struct v4_request whole = *request;
    whole.payload_hash = UNSIGNED_PAYLOAD;
    pairs_add(whole.query, dialect->parameters.algorithm, dialect->algorithm);
    pairs_add(whole.query, dialect->parameters.credential, terms.credential);
    pairs_add(whole.query, dialect->parameters.date, terms.time);
    pairs_add(whole.query, dialect->parameters.expires, seconds);
    pairs_add(whole.query, dialect->parameters.signed_headers, terms.header_names);

    append_text_to_sign(&whole, &terms, text_to_sign);
    buffer_append_url(url, whole.endpoint, whole.path, whole.query);
    buffer_format(url, "&%s=", dialect->parameters.signature);
}
