/* The installation's secrets as this replica last read them. Safe from any thread. */
#pragma once

#include "base/crypto.h"

enum {
    SECRET_BYTES = 32,
    SECRET_TEXT_BYTES = 2 * SECRET_BYTES + 1,
};

/* The texts are hexadecimal. */
struct secrets {
    char management_key[SECRET_TEXT_BYTES];
    char signing[SECRET_TEXT_BYTES];
    /* Signs nothing, and its signatures count until `spare_until`. It is the next secret during a
     * rotation, and the previous one afterwards. */
    char spare[SECRET_TEXT_BYTES];
    int64_t spare_until;
};

/* Each has a key of its own, so that neither kind of signature is the other. */
enum signature_kind {
    SIGNATURE_OF_TOKEN,
    SIGNATURE_OF_URL,
    SIGNATURE_KIND_COUNT,
};

struct keyring *keyring_open(const struct secrets *secrets);
/* Accepts NULL. */
void keyring_close(struct keyring *keyring);

void keyring_update(struct keyring *keyring, const struct secrets *secrets);
struct secrets keyring_secrets(struct keyring *keyring);
/* Rises whenever the secrets change. */
uint64_t keyring_generation(const struct keyring *keyring);

struct digest keyring_sign(struct keyring *keyring, enum signature_kind kind, struct bytes message);
/* The time until which the signature counts: INT64_MAX for the signing secret's, and 0 for one that
 * is not ours. */
int64_t keyring_trusts_until(struct keyring *keyring, enum signature_kind kind,
                             struct bytes message, struct bytes signature);
