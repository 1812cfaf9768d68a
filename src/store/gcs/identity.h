/* Who we are to Google: the service account of a key file, else the one that the metadata server
 * lends, else, to an emulator, nobody. */
#pragma once

#include "base/settings.h"
#include "store/wire/credentials.h"

#include <jansson.h>
#include <openssl/evp.h>

/* Google rotates the keys with which IAM signs, and keeps each valid for this long. */
#define IAM_SIGNATURE_LIFETIME_MS (12 * HOUR_MS)

struct google_identity {
    const struct clock *clock;
    struct http_client *http;
    struct log *log;

    json_t *key_file; /* owns the next two */
    const char *email;
    const char *token_url;
    EVP_PKEY *key;

    const char *metadata_host; /* NULL with a key, and for nobody */
    const char *iam_endpoint;  /* NULL unless IAM is to sign URLs for us */
    _Atomic int64_t iam_paused_until_ms;
};

/* The caller has set the first three members. Close it whatever the result. */
MUST_CHECK enum status google_identity_open(struct google_identity *identity,
                                            const struct settings *settings, bool is_emulator,
                                            struct error *error);
void google_identity_close(struct google_identity *identity);

/* As a credential_fetcher. The id is the account's address, if URLs can be signed in its name. */
MUST_CHECK enum status google_identity_fetch(const struct google_identity *identity,
                                             struct credentials *credentials, struct error *error);

/* Appends the account's RSA signature of the text. STATUS_CONFLICT if none can be had now. */
MUST_CHECK enum status google_identity_sign(struct google_identity *identity,
                                            const struct credentials *credentials,
                                            struct bytes text, struct buffer *signature,
                                            struct error *error);
