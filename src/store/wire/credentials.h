/* Credentials, and a cache that keeps them fresh.
 *
 * 1. One caller at a time fetches. The others go on with the old credentials while those last.
 * 2. A failed fetch never discards credentials that still work. */
#pragma once

#include "base/clock.h"
#include "base/http_client.h"
#include "base/limits.h"
#include "base/log.h"
#include "store/wire/endpoint.h"

#define NEVER_EXPIRES INT64_MAX

enum {
    TOKEN_MAX_BYTES = 64 * KIB
};

struct credentials {
    char id[256];
    char secret[256];
    char token[8192]; /* a session token or a bearer token; may be empty */
    int64_t expires_ms;
    bool may_end_early; /* they are temporary, and their source did not say until when */
};

/* Fills zeroed credentials. STATUS_UNAVAILABLE is worth another try soon; other failures are not.
 */
typedef enum status credential_fetcher(void *context, struct credentials *credentials,
                                       struct error *error);

struct credential_cache;

struct credential_cache *credential_cache_open(credential_fetcher *fetch, void *context,
                                               const struct clock *clock, struct log *log);
void credential_cache_close(struct credential_cache *cache);

/* Fails as the fetcher does. May block for one fetch. */
MUST_CHECK enum status credential_cache_get(struct credential_cache *cache,
                                            struct credentials *credentials, struct error *error);
/* The service has refused these as out of date, so the next caller fetches. */
void credential_cache_reject(struct credential_cache *cache, const struct credentials *refused);

/* Copies the three texts, of which any may be NULL. STATUS_INVALID, naming `source`, if one is too
 * long or could not stand in a header. */
MUST_CHECK enum status credentials_fill(struct credentials *credentials, const char *id,
                                        const char *secret, const char *token, const char *source,
                                        struct error *error);

/* Shortens the lifetime of a URL that these credentials are to sign to whole seconds in which they
 * still work. STATUS_CONFLICT if too little would be left to be sure of a download. */
MUST_CHECK enum status credentials_limit_lifetime(const struct credentials *credentials,
                                                  int64_t now_ms, int64_t *lifetime_ms,
                                                  struct error *error);

/* One short exchange with a service that hands out credentials, failing as a fetcher does unless
 * the reply is a 200. The caller frees the reply in every case. */
MUST_CHECK enum status credentials_ask(struct http_client *http, struct http_exchange exchange,
                                       const char *source, struct http_reply *reply,
                                       struct error *error);
/* The same, by posting a form. */
MUST_CHECK enum status credentials_post(struct http_client *http, const char *url,
                                        const struct pair form[PAIRS_MAX], const char *source,
                                        struct http_reply *reply, struct error *error);
/* Reads an OAuth access token that was asked for at `asked_ms`. */
MUST_CHECK enum status credentials_read_token(struct bytes body, int64_t asked_ms,
                                              const char *source, struct credentials *credentials,
                                              struct error *error);
/* Gives the one line of the file that `setting` names. The caller frees `contents`, which holds it.
 */
MUST_CHECK enum status token_file_read(const char *path, const char *setting,
                                       struct buffer *contents, const char **token,
                                       struct error *error);
