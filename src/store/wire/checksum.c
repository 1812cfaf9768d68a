#include "store/wire/checksum.h"

#include "base/limits.h"
#include "base/text.h"

#include <openssl/evp.h>
#include <openssl/md5.h>
#include <sys/param.h>

static bool digest_source(EVP_MD_CTX *state, const struct bucket_source *source)
{
    char piece[32 * KIB];
    for (int64_t position = 0; position < source->size;) {
        size_t wanted = MIN(sizeof piece, (size_t)(source->size - position));
        int64_t size = source->read(source->context, position, piece, wanted);
        if (size <= 0 || !EVP_DigestUpdate(state, piece, (size_t)size))
            return false;
        position += size;
    }
    return true;
}

enum status md5_of_source(const struct bucket_source *source, struct md5_text *md5,
                          struct error *error)
{
    /* It guards no secret, so it may be used even where OpenSSL is held to FIPS. */
    EVP_MD *algorithm = EVP_MD_fetch(NULL, "MD5", "-fips");
    if (!algorithm)
        return fail(error, STATUS_UNAVAILABLE, "OpenSSL has no MD5: enable its default provider");
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    uint8_t digest[MD5_DIGEST_LENGTH];
    bool is_read = state && EVP_DigestInit(state, algorithm) && digest_source(state, source) &&
                   EVP_DigestFinal(state, digest, NULL);
    EVP_MD_CTX_free(state);
    EVP_MD_free(algorithm);
    if (!is_read)
        return fail(error, STATUS_UNAVAILABLE, "the bytes to send could not be read");
    struct buffer text = buffer_over(md5->text, sizeof md5->text);
    buffer_append_base64(&text, BYTES_OF(digest), BASE64_STANDARD);
    return STATUS_OK;
}
