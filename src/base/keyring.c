#include "base/keyring.h"

#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct keys {
    struct digest signing;
    struct digest spare;
    int64_t spare_until;
};

struct keyring {
    pthread_rwlock_t lock;
    struct secrets secrets;
    struct keys keys[SIGNATURE_KIND_COUNT];
    _Atomic uint64_t generation;
};

struct keyring *keyring_open(const struct secrets *secrets)
{
    struct keyring *keyring = allocate(sizeof *keyring);
    pthread_rwlock_init(&keyring->lock, NULL);
    keyring_update(keyring, secrets);
    return keyring;
}

void keyring_close(struct keyring *keyring)
{
    if (keyring) {
        pthread_rwlock_destroy(&keyring->lock);
        free(keyring);
    }
}

static bool are_same(const struct secrets *one, const struct secrets *other)
{
    return strcmp(one->management_key, other->management_key) == 0 &&
           strcmp(one->signing, other->signing) == 0 && strcmp(one->spare, other->spare) == 0 &&
           one->spare_until == other->spare_until;
}

static struct digest derive(const char *secret, enum signature_kind kind)
{
    return hmac_sha256(bytes_of_text(secret),
                       bytes_of_text(kind == SIGNATURE_OF_TOKEN ? "tokens" : "urls"));
}

void keyring_update(struct keyring *keyring, const struct secrets *secrets)
{
    pthread_rwlock_wrlock(&keyring->lock);
    if (!are_same(&keyring->secrets, secrets)) {
        keyring->secrets = *secrets;
        for (enum signature_kind kind = 0; kind < SIGNATURE_KIND_COUNT; kind++) {
            keyring->keys[kind] = (struct keys){derive(secrets->signing, kind),
                                                derive(secrets->spare, kind), secrets->spare_until};
        }
        keyring->generation++;
    }
    pthread_rwlock_unlock(&keyring->lock);
}

struct secrets keyring_secrets(struct keyring *keyring)
{
    pthread_rwlock_rdlock(&keyring->lock);
    struct secrets secrets = keyring->secrets;
    pthread_rwlock_unlock(&keyring->lock);
    return secrets;
}

uint64_t keyring_generation(const struct keyring *keyring)
{
    return keyring->generation;
}

static struct keys keys_for(struct keyring *keyring, enum signature_kind kind)
{
    pthread_rwlock_rdlock(&keyring->lock);
    struct keys keys = keyring->keys[kind];
    pthread_rwlock_unlock(&keyring->lock);
    return keys;
}

struct digest keyring_sign(struct keyring *keyring, enum signature_kind kind, struct bytes message)
{
    struct keys keys = keys_for(keyring, kind);
    return hmac_sha256(BYTES_OF(keys.signing), message);
}

static bool is_signed_with(struct digest key, struct bytes message, struct bytes signature)
{
    struct digest expected = hmac_sha256(BYTES_OF(key), message);
    return secrets_equal(BYTES_OF(expected), signature);
}

int64_t keyring_trusts_until(struct keyring *keyring, enum signature_kind kind,
                             struct bytes message, struct bytes signature)
{
    struct keys keys = keys_for(keyring, kind);
    if (is_signed_with(keys.signing, message, signature))
        return INT64_MAX;
    return is_signed_with(keys.spare, message, signature) ? keys.spare_until : 0;
}
