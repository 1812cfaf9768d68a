#include "auth/signed_url.h"

#include "auth/state.h"
#include "base/text.h"

static const struct {
    const char *path;
    int64_t lifetime_ms;
} directions[] = {
    /* An idle Upload is swept long before this, so it bounds only the slowest transfer. */
    [DIRECTION_UPLOAD] = {"/blobs/upload/", DAY_MS},
    [DIRECTION_DOWNLOAD] = {"/blobs/download/", DOWNLOAD_URL_LIFETIME_MS},
};

struct signed_part {
    uint64_t direction;
    uint64_t expires_seconds;
    struct location_id location;
    uint64_t job_tag;
};

struct signature {
    struct digest digest;
    uint64_t job_tag;
};

static struct signed_part signed_part_of(enum direction direction, struct location_id location,
                                         int64_t expires_seconds, uint64_t job_tag)
{
    return (struct signed_part){htole64(direction), htole64(expires_seconds), location, job_tag};
}

/* With no tag it is what 0.2.0 signed, so running builds keep their URLs through an upgrade. */
static struct bytes bytes_to_sign(const struct signed_part *part)
{
    return (struct bytes){part,
                          part->job_tag ? sizeof *part : offsetof(struct signed_part, job_tag)};
}

static bool signature_parse(const char *text, struct signature *signature)
{
    *signature = (struct signature){0};
    return hex_decode(text, signature,
                      strlen(text) > 2 * sizeof signature->digest ? sizeof *signature
                                                                  : sizeof signature->digest);
}

static void append_hex(struct buffer *url, struct bytes bytes)
{
    char *digits = buffer_extend(url, 2 * bytes.size);
    if (digits)
        hex_encode(bytes, digits);
}

void signed_url_append(const struct auth *auth, enum direction direction,
                       struct location_id location, uint64_t job_tag, struct buffer *url)
{
    buffer_append_text(url, directions[direction].path);
    signed_url_append_end(auth, direction, location, job_tag, url);
}

void signed_url_append_end(const struct auth *auth, enum direction direction,
                           struct location_id location, uint64_t job_tag, struct buffer *url)
{
    int64_t expires_seconds =
        (clock_now(auth->runtime->clock) + directions[direction].lifetime_ms) / SECOND_MS;
    struct signed_part message = signed_part_of(direction, location, expires_seconds, job_tag);
    struct signature signature = {
        keyring_sign(auth->keyring, SIGNATURE_OF_URL, bytes_to_sign(&message)), job_tag};
    append_hex(url, BYTES_OF(location));
    buffer_append_text(url, "?expires=");
    buffer_append_number(url, expires_seconds);
    buffer_append_text(url, "&sig=");
    append_hex(url, BYTES_OF(signature));
}

enum status signed_url_verify(const struct auth *auth, enum direction direction,
                              const char *segment, const char *expires, const char *signature,
                              struct location_id *location, struct error *error)
{
    struct location_id named;
    int64_t expires_seconds = 0;
    struct signature given;
    if (!expires || !signature || !hex_decode(segment, &named, sizeof named) ||
        !parse_count(expires, &expires_seconds) || !signature_parse(signature, &given))
        return fail(error, STATUS_UNAUTHENTICATED, "the URL's signature is missing or malformed");
    struct signed_part message = signed_part_of(direction, named, expires_seconds, given.job_tag);
    int64_t now = clock_now(auth->runtime->clock);
    if (now >= keyring_trusts_until(auth->keyring, SIGNATURE_OF_URL, bytes_to_sign(&message),
                                    BYTES_OF(given.digest)))
        return fail(error, STATUS_UNAUTHENTICATED, "the URL's signature is wrong");
    *location = named;
    if (now / SECOND_MS >= expires_seconds)
        return fail(error, STATUS_DENIED, "the URL has expired");
    return STATUS_OK;
}

uint64_t signed_url_job_tag(const char *signature)
{
    struct signature parsed;
    return signature_parse(signature, &parsed) ? parsed.job_tag : 0;
}
