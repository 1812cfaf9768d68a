/* OpenSSL 3's EVP calls allocate and look their algorithm up under a lock, which costs more than
 * hashing a short message. So hashes use its older calls, and HMAC the one of GnuTLS. */
#define OPENSSL_API_COMPAT 10101

#include "base/crypto.h"

#include "base/memory.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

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

struct sha256_stream {
    SHA256_CTX state;
};

struct sha256_stream *sha256_open(void)
{
    struct sha256_stream *stream = allocate(sizeof *stream);
    SHA256_Init(&stream->state);
    return stream;
}

void sha256_add(struct sha256_stream *stream, struct bytes piece)
{
    SHA256_Update(&stream->state, piece.data, piece.size);
}

struct digest sha256_finish(struct sha256_stream *stream)
{
    struct digest digest;
    SHA256_Final(digest.bytes, &stream->state);
    return digest;
}

void sha256_close(struct sha256_stream *stream)
{
    free(stream);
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

void random_fill(void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t filled = TEMP_FAILURE_RETRY(getrandom((char *)data + done, size - done, 0));
        REQUIRE(filled > 0);
        done += (size_t)filled;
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
