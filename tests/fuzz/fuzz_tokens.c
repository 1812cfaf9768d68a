/* Any text is tried as a token, as the claims of one and as Basic credentials. What is read keeps
 * the promises of struct job. No issuer is asked: signatures have their own target. */
#include "api/guards.h"
#include "auth/auth.h"
#include "auth/claims.h"
#include "base/text.h"

static void check_job(const struct job *job, enum trust trust)
{
    REQUIRE(text_is_valid(bytes_of_text(job->repository)) && *job->repository);
    REQUIRE(trust != TRUST_NONE || text_after(job->repository, "unverified:"));
    REQUIRE(trust != TRUST_ISSUER || !job->repository[strspn(job->repository, "0123456789")]);
    REQUIRE(job->scope_count <= JOB_MAX_SCOPES);
    for (size_t index = 0; index < job->scope_count; index++) {
        const struct scope *scope = &job->scopes[index];
        REQUIRE(*scope->name && strlen(scope->name) <= SCOPE_MAX_BYTES);
        REQUIRE(index == 0 || scope[-1].writable || !scope->writable);
    }
}

static void read_token(const char *token, enum trust trust)
{
    struct jwt jwt;
    struct claims claims = {0};
    struct error error;
    if (jwt_parse(token, &jwt, &error) == STATUS_OK &&
        claims_read(&jwt, trust, &claims, &error) == STATUS_OK)
        check_job(&claims.job, trust);
    claims_free(&claims);
    jwt_free(&jwt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer token = buffer_with_limit(SIZE_MAX);
    buffer_append(&token, data, size);
    token_names_github(token.data);
    struct arena arena = {0};
    REQUIRE(strlen(basic_password((struct bytes){data, size}, &arena)) <= size);
    arena_clear(&arena);

    buffer_clear(&token);
    buffer_append_text(&token, "e30.");
    buffer_append_base64(&token, (struct bytes){data, size}, BASE64_URL);
    buffer_append_text(&token, ".");
    read_token(token.data, TRUST_ISSUER);
    read_token(token.data, TRUST_NONE);
    buffer_free(&token);
    return 0;
}
