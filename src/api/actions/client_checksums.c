#include "api/actions/client_checksums.h"

#include "base/text.h"

#include <endian.h>
#include <openssl/evp.h>

/* Azure's CRC-64 is CRC-64/NVME, which no library in Debian 12 has. This is its polynomial, with
 * the bits reversed. */
#define CRC64_POLYNOMIAL UINT64_C(0x9a6c9329ac4bc9b5)

struct client_checksums {
    struct request *request;
    struct checksum_headers headers; /* only those that were sent */
    EVP_MD_CTX *md5;
    bool md5_works; /* OpenSSL may be set up to refuse it */
    uint64_t crc64;
    uint64_t crc64_table[UINT8_MAX + 1];
};

static void start_crc64(struct client_checksums *checksums)
{
    for (size_t byte = 0; byte <= UINT8_MAX; byte++) {
        uint64_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? CRC64_POLYNOMIAL : 0);
        checksums->crc64_table[byte] = crc;
    }
    checksums->crc64 = UINT64_MAX;
}

static void free_md5(void *md5)
{
    EVP_MD_CTX_free(md5);
}

static void start_md5(struct client_checksums *checksums)
{
    checksums->md5 = EVP_MD_CTX_new();
    checksums->md5_works = checksums->md5 && EVP_DigestInit_ex(checksums->md5, EVP_md5(), NULL);
    request_defer(checksums->request, free_md5, checksums->md5);
}

static const char *if_sent(const struct request *request, const char *header)
{
    return header && request_header(request, header) ? header : NULL;
}

struct client_checksums *client_checksums_open(struct request *request,
                                               struct checksum_headers headers)
{
    struct checksum_headers sent = {if_sent(request, headers.md5), if_sent(request, headers.crc64)};
    if (!sent.md5 && !sent.crc64)
        return NULL;

    struct client_checksums *checksums = arena_allocate(&request->arena, sizeof *checksums);
    checksums->request = request;
    checksums->headers = sent;
    if (sent.md5)
        start_md5(checksums);
    if (sent.crc64)
        start_crc64(checksums);
    return checksums;
}

void client_checksums_add(struct client_checksums *checksums, struct bytes piece)
{
    if (!checksums)
        return;
    if (checksums->md5_works)
        checksums->md5_works = EVP_DigestUpdate(checksums->md5, piece.data, piece.size);
    if (!checksums->headers.crc64)
        return;

    const uint8_t *bytes = piece.data;
    uint64_t crc = checksums->crc64;
    for (size_t index = 0; index < piece.size; index++)
        crc = crc >> 8 ^ checksums->crc64_table[(crc ^ bytes[index]) & UINT8_MAX];
    checksums->crc64 = crc;
}

static enum status compare(struct request *request, const char *header, struct bytes actual,
                           struct error *error)
{
    const char *sent =
        text_trim(arena_text(&request->arena, bytes_of_text(request_header(request, header))));
    struct buffer text = buffer_with_limit(SIZE_MAX);
    buffer_append_base64(&text, actual, BASE64_STANDARD);

    enum status status = STATUS_OK;
    if (strcmp(sent, buffer_text(&text)) != 0)
        status =
            fail(error, STATUS_INVALID, "the bytes have the %s %s, but the request says \"%s\"",
                 header, buffer_text(&text), sent);
    buffer_free(&text);
    return status;
}

static enum status verify_md5(struct client_checksums *checksums, struct error *error)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (!checksums->md5_works || !EVP_DigestFinal_ex(checksums->md5, digest, &size))
        return fail(error, STATUS_INVALID, "%s cannot be checked: the server's OpenSSL has no MD5",
                    checksums->headers.md5);
    return compare(checksums->request, checksums->headers.md5, (struct bytes){digest, size}, error);
}

enum status client_checksums_verify(struct client_checksums *checksums, struct error *error)
{
    if (!checksums)
        return STATUS_OK;
    enum status status = checksums->headers.md5 ? verify_md5(checksums, error) : STATUS_OK;
    const uint64_t crc64 = htole64(~checksums->crc64);
    if (status == STATUS_OK && checksums->headers.crc64)
        status = compare(checksums->request, checksums->headers.crc64, BYTES_OF(crc64), error);
    return status;
}
