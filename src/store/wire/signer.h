/* V4 signatures: Amazon's in headers and in URLs, and Google's in URLs. Nothing here reads a clock
 * or parses a URL: the caller gives the parts that it will send. */
#pragma once

#include "store/wire/endpoint.h"

#include <stdint.h>

#define UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"

enum {
    V4_TIME_BYTES = sizeof "20130524T000000Z"
};

struct v4_dialect;
extern const struct v4_dialect v4_amazon;
extern const struct v4_dialect v4_google;

struct v4_request {
    const struct v4_dialect *dialect;
    const char *identity; /* the access key's id, or the service account's address */
    const char *region;
    const char *service;
    int64_t time_ms;

    const char *method;
    const struct endpoint *endpoint;
    const char *path; /* whole and escaped */
    struct pair query[PAIRS_MAX];
    /* To sign besides the host. Names are in lower case, and values have no needless blanks. */
    struct pair headers[PAIRS_MAX];
    const char *payload_hash;
};

void v4_format_time(int64_t time_ms, char text[V4_TIME_BYTES]);

/* Appends the value of an Authorization header. */
void v4_authorize(const struct v4_request *request, const char *secret, struct buffer *value);

/* Appends a URL that lacks only the digits of its signature, and the text to sign. */
void v4_begin_url(const struct v4_request *request, int64_t lifetime_ms, struct buffer *url,
                  struct buffer *text_to_sign);
/* Appends Amazon's signature of that text. */
void v4_append_hmac(const struct v4_request *request, const char *secret, struct bytes text_to_sign,
                    struct buffer *signature);
