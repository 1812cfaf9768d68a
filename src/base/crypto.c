/* OpenSSL 3's EVP calls allocate and look their algorithm up under a lock, which costs more than
 * hashing a short message. So hashes use its older calls, and HMAC the one of GnuTLS. */
#define OPENSSL_API_COMPAT 10101

#include "base/crypto.h"

#include <gnutls/crypto.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/random.h>

enum {
    /* The most that getrandom always gives whole. */
    RANDOM_RESERVE_BYTES = 256
};

struct digest sha256(struct bytes message)
{
    struct digest digest;
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, message.data, message.size);
    SHA256_Final(digest.bytes, &state);
    return digest;
}

struct digest sha256_of_fields(const struct bytes *fields, size_t count)
{
    struct digest digest;
    SHA256_CTX state;
    SHA256_Init(&state);
    for (size_t index = 0; index < count; index++) {
        uint64_t size = htole64(fields[index].size);
        SHA256_Update(&state, &size, sizeof size);
        SHA256_Update(&state, fields[index].data, fields[index].size);
    }
    SHA256_Final(digest.bytes, &state);
    return digest;
}

struct digest hmac_sha256(struct bytes key, struct bytes message)
{
    struct digest digest;
    int result = gnutls_hmac_fast(GNUTLS_MAC_SHA256, key.data, key.size, message.data, message.size,
                                  digest.bytes);
    REQUIRE(result == 0);
    return digest;
}

bool secrets_equal(struct bytes one, struct bytes other)
{
    return one.size == other.size && CRYPTO_memcmp(one.data, other.data, one.size) == 0;
}

/* A child of fork would repeat its parent's reserve. The server never forks. */
void random_fill(void *data, size_t size)
{
    static _Thread_local uint8_t reserve[RANDOM_RESERVE_BYTES];
    static _Thread_local size_t left;

    for (uint8_t *next = data; size > 0;) {
        if (left == 0) {
            ssize_t filled = getrandom(reserve, sizeof reserve, 0);
            REQUIRE(filled == sizeof reserve);
            left = sizeof reserve;
        }
        size_t taken = size < left ? size : left;
        left -= taken;
        memcpy(next, reserve + left, taken);
        next += taken;
        size -= taken;
    }
}

uint64_t random_below(uint64_t bound)
{
    REQUIRE(bound > 0);
    uint64_t uneven = -bound % bound;
    uint64_t drawn = 0;
    do {
        random_fill(&drawn, sizeof drawn);
    } while (drawn < uneven);
    return drawn % bound;
}
