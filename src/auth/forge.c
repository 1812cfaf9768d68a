#include "auth/forge.h"

#include "auth/jwt.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

/* Neither runner tells branches apart, so they all use this scope. */
#define ALL_BRANCHES_REF "refs/shared"

enum status forge_repository(const char *prefix, const char *name,
                             char repository[REPOSITORY_MAX_BYTES + 1], struct error *error)
{
    if (!is_repository_name(name) ||
        !text_format(repository, REPOSITORY_MAX_BYTES + 1, "%s%s", prefix, name))
        return fail(error, STATUS_INVALID,
                    "the repository must be owner/name, in at most %zu bytes, not '%.200s'",
                    REPOSITORY_MAX_BYTES - strlen(prefix), name);
    for (char *next = repository; *next; next++)
        *next = (char)tolower((uint8_t)*next);
    return STATUS_OK;
}

/* A job with a ref of its own writes only there, and reads the shared scope after it. */
static void fill_in(struct forge_job *forge, struct digest id, const char *own_ref)
{
    struct job *job = &forge->job;
    *job = (struct job){.repository = forge->repository,
                        .owner = "",
                        .repository_name = forge->repository,
                        .run = forge->run,
                        .workflow = "",
                        .actor = ""};
    memcpy(job->id.bytes, id.bytes, sizeof job->id.bytes);
    if (*own_ref)
        job->scopes[job->scope_count++] = (struct scope){own_ref, true, true};
    job->scopes[job->scope_count++] = (struct scope){ALL_BRANCHES_REF, true, !*own_ref};
}

static bool has_right_mac(const char *secret, const struct forgejo_headers *headers)
{
    struct buffer text = buffer_with_limit(SIZE_MAX);
    buffer_format(&text, "%s>%s>%s>%s", headers->repository, headers->run, headers->timestamp,
                  headers->isolation_key);
    struct digest expected = hmac_sha256(bytes_of_text(secret), buffer_bytes(&text));
    buffer_free(&text);
    struct digest given;
    return hex_decode(headers->mac, &given, sizeof given) &&
           secrets_equal(BYTES_OF(expected), BYTES_OF(given));
}

static bool is_isolation_key(const char *key)
{
    return !*key || (strlen(key) <= SCOPE_MAX_BYTES && text_is_valid(bytes_of_text(key)) &&
                     strcmp(key, ALL_BRANCHES_REF) != 0);
}

enum status forgejo_job(const char *secret, const struct forgejo_headers *headers, int64_t now_ms,
                        struct forge_job *job, struct error *error)
{
    if (!has_right_mac(secret, headers))
        return fail(error, STATUS_UNAUTHENTICATED,
                    "Forgejo-Cache-MAC is wrong: the runner's cache.secret must be the server's "
                    "RUNNER_CACHE_SECRET");

    /* Only the last field may hold a `>`, so the signed text can be read in one way alone. */
    if (forge_repository(FORGEJO_PREFIX, headers->repository, job->repository, error) != STATUS_OK)
        return STATUS_UNAUTHENTICATED;
    int64_t started_seconds = 0;
    if (!parse_count(headers->timestamp, &started_seconds) ||
        !parse_count(headers->run, &(int64_t){0}) ||
        !text_copy(job->run, sizeof job->run, headers->run))
        return fail(error, STATUS_UNAUTHENTICATED,
                    "Forgejo-Cache-RunNumber and Forgejo-Cache-Timestamp must be numbers");
    if (!is_isolation_key(headers->isolation_key))
        return fail(error, STATUS_UNAUTHENTICATED,
                    "Forgejo-Cache-WriteIsolationKey must be a ref of at most %d bytes",
                    SCOPE_MAX_BYTES);
    if (llabs(now_ms / SECOND_MS - started_seconds) > FORGE_JOB_LIFETIME_MS / SECOND_MS)
        return fail(error, STATUS_UNAUTHENTICATED,
                    "the job started more than a day ago, or the runner's clock is wrong");

    /* Jobs of one run that start in the same second have the same MAC. */
    const struct bytes marks[] = {bytes_of_text(headers->mac), bytes_of_text(headers->job)};
    fill_in(job, sha256_of_fields(marks, COUNT_OF(marks)), headers->isolation_key);
    return STATUS_OK;
}

struct digest gitea_token_digest(const char *secret, const char *token)
{
    const struct bytes fields[] = {bytes_of_text(secret), bytes_of_text(token)};
    return sha256_of_fields(fields, COUNT_OF(fields));
}

void gitea_job(const char *token, struct forge_job *job)
{
    /* An old Gitea's token is no JWT, and names no run. */
    struct jwt jwt;
    bool is_jwt = jwt_parse(token, &jwt, &(struct error){0}) == STATUS_OK;
    json_int_t run = is_jwt ? json_integer_value(json_object_get(jwt.claims, "RunID")) : 0;
    jwt_free(&jwt);
    job->run[0] = '\0';
    if (run > 0)
        text_format(job->run, sizeof job->run, "%" JSON_INTEGER_FORMAT, run);
    fill_in(job, sha256(bytes_of_text(token)), "");
}
