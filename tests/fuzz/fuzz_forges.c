/* Any five lines are tried as Forgejo's headers, rightly signed so that the checks behind the MAC
 * are reached, and the whole text as a token of Gitea's. */
#include "auth/forge.h"
#include "base/text.h"

static const char *take_line(char **rest)
{
    const char *line = strsep(rest, "\n");
    return line ? line : "";
}

static void check_job(const struct job *job)
{
    REQUIRE(is_of_forge(job->repository) && is_repository_name(strchr(job->repository, ':') + 1));
    REQUIRE(!job->run[strspn(job->run, "0123456789")]);
    REQUIRE(job->scopes[0].writable && !job->scopes[1].writable);
    struct bytes scope = bytes_of_text(job->scopes[0].name);
    REQUIRE(scope.size > 0 && scope.size <= SCOPE_MAX_BYTES && text_is_valid(scope));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer input = buffer_with_limit(SIZE_MAX);
    buffer_append(&input, data, size);
    struct forge_job forge = {.repository = GITEA_PREFIX "team/app"};
    gitea_job(buffer_text(&input), &forge);
    check_job(&forge.job);

    char *rest = input.data;
    char mac[HEX_TEXT_BYTES(sizeof(struct digest))];
    struct forgejo_headers headers = {.mac = mac};
    headers.repository = take_line(&rest);
    headers.run = take_line(&rest);
    headers.timestamp = take_line(&rest);
    headers.isolation_key = take_line(&rest);
    headers.job = take_line(&rest);

    struct buffer text = buffer_with_limit(SIZE_MAX);
    buffer_format(&text, "%s>%s>%s>%s", headers.repository, headers.run, headers.timestamp,
                  headers.isolation_key);
    struct digest digest = hmac_sha256(bytes_of_text("secret"), buffer_bytes(&text));
    hex_encode(BYTES_OF(digest), mac);
    if (forgejo_job("secret", &headers, 0, &forge, &(struct error){0}) == STATUS_OK)
        check_job(&forge.job);
    buffer_free(&text);
    buffer_free(&input);
    return 0;
}
