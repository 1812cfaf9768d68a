/* A verdict is a struct verdict, the token, and then texts that each end with a NUL: the job's own,
 * the names of its scopes, and the issuer's claims. */
#include "auth/verdict.h"

#include "auth/claims.h"
#include "auth/issuer.h"
#include "auth/state.h"

#include <math.h>

enum {
    CLOCK_SKEW_SECONDS = 60
};

struct verdict {
    double not_before_seconds;
    double expires_seconds;
    int64_t epoch;
    size_t token_size;
    size_t scope_count;
    struct job_id job_id;
    bool readable[JOB_MAX_SCOPES];
    bool writable[JOB_MAX_SCOPES];
};

/* Lowers `trusted_until` for a token that the previous signing secret signed. */
static enum status establish_trust(struct auth *auth, const struct jwt *jwt, enum trust *trust,
                                   int64_t *trusted_until, struct error *error)
{
    bool names_us = strcmp(member_text(jwt->claims, "iss"), OWN_ISSUER) == 0;
    int64_t ours_until = names_us
                             ? keyring_trusts_until(auth->keyring, SIGNATURE_OF_TOKEN,
                                                    jwt->signed_part, buffer_bytes(&jwt->signature))
                             : 0;
    if (clock_now(auth->runtime->clock) < ours_until) {
        *trusted_until = ours_until;
        *trust = TRUST_OWN;
        return STATUS_OK;
    }
    if (auth->runtime->settings->skip_token_validation) {
        *trust = TRUST_NONE;
        return STATUS_OK;
    }
    if (names_us) {
        return fail(
            error, STATUS_UNAUTHENTICATED,
            "the token was altered, or signed before the signing secret was rotated, or by a server with another database");
    }
    *trust = TRUST_ISSUER;
    return issuer_verify(auth->issuer, jwt, error);
}

static enum status read_validity(const json_t *claims, enum trust trust, int64_t trusted_until,
                                 struct verdict *verdict, struct error *error)
{
    *verdict = (struct verdict){.expires_seconds = INFINITY, .epoch = INT64_MAX};
    if (trust == TRUST_NONE)
        return STATUS_OK;
    const json_t *expires = json_object_get(claims, "exp");
    const json_t *not_before = json_object_get(claims, "nbf");
    if (!json_is_number(expires) || (not_before && !json_is_number(not_before)))
        return fail(error, STATUS_UNAUTHENTICATED, "the token's exp or nbf is not a number");
    /* A trade keeps this end, so it cannot carry a token past the end of its secret. */
    verdict->expires_seconds = fmin(json_number_value(expires), (double)trusted_until / SECOND_MS);
    verdict->not_before_seconds = json_number_value(not_before) - CLOCK_SKEW_SECONDS;
    if (trust == TRUST_OWN && json_object_get(claims, EPOCH_CLAIM))
        verdict->epoch = json_integer_value(json_object_get(claims, EPOCH_CLAIM));
    return STATUS_OK;
}

static void put_text(struct buffer *packed, const char *text)
{
    buffer_append(packed, text, strlen(text) + 1);
}

static void pack(struct verdict verdict, const char *token, const struct job *job,
                 struct buffer *packed)
{
    verdict.token_size = strlen(token);
    verdict.job_id = job->id;
    verdict.scope_count = job->scope_count;
    for (size_t index = 0; index < job->scope_count; index++) {
        verdict.readable[index] = job->scopes[index].readable;
        verdict.writable[index] = job->scopes[index].writable;
    }
    buffer_append(packed, &verdict, sizeof verdict);
    buffer_append(packed, token, verdict.token_size);
    put_text(packed, job->repository);
    put_text(packed, job->owner);
    put_text(packed, job->repository_name);
    put_text(packed, job->run);
    put_text(packed, job->workflow);
    put_text(packed, job->actor);
    for (size_t index = 0; index < job->scope_count; index++)
        put_text(packed, job->scopes[index].name);
}

/* `facts` is NULL for a token that is not the issuer's. */
static void pack_claims(json_t *facts, struct buffer *packed)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (facts, name, value) {
        buffer_format(packed, "%s=", name);
        put_text(packed, json_string_value(value));
    }
    put_text(packed, "");
}

enum status verdict_reach(struct auth *auth, const char *token, struct buffer *verdict,
                          struct error *error)
{
    struct jwt jwt;
    enum trust trust = TRUST_NONE;
    int64_t trusted_until = INT64_MAX;
    struct verdict validity;
    struct claims claims = {0};

    enum status status = jwt_parse(token, &jwt, error);
    if (status == STATUS_OK)
        status = establish_trust(auth, &jwt, &trust, &trusted_until, error);
    if (status == STATUS_OK)
        status = read_validity(jwt.claims, trust, trusted_until, &validity, error);
    if (status == STATUS_OK)
        status = claims_read(&jwt, trust, &claims, error);
    if (status == STATUS_OK) {
        pack(validity, token, &claims.job, verdict);
        pack_claims(claims.issuers_facts, verdict);
    }
    claims_free(&claims);
    jwt_free(&jwt);
    return status;
}

bool verdict_is_about(struct bytes verdict, struct bytes token)
{
    const struct verdict *head = verdict.data;
    return head->token_size == token.size && memcmp(head + 1, token.data, token.size) == 0;
}

static const char *take_text(const char **next)
{
    const char *text = *next;
    *next += strlen(text) + 1;
    return text;
}

enum status verdict_apply(struct bytes verdict, int64_t now_ms, int64_t token_epoch,
                          struct job *job, struct error *error)
{
    const struct verdict *head = verdict.data;
    double now_seconds = (double)now_ms / SECOND_MS;
    if (now_seconds >= head->expires_seconds)
        return fail(error, STATUS_UNAUTHENTICATED, "the token has expired");
    if (now_seconds < head->not_before_seconds) {
        return fail(error, STATUS_UNAUTHENTICATED,
                    "the token is not valid yet: is the server's clock right?");
    }
    if (head->epoch < token_epoch)
        return fail(error, STATUS_UNAUTHENTICATED, "the token has been revoked");

    const char *next = (const char *)(head + 1) + head->token_size;
    job->id = head->job_id;
    job->expires_seconds =
        head->expires_seconds < (double)INT64_MAX ? (int64_t)head->expires_seconds : 0;
    job->revoked_by_epoch = head->epoch < INT64_MAX ? head->epoch + 1 : 0;
    job->repository = take_text(&next);
    job->owner = take_text(&next);
    job->repository_name = take_text(&next);
    job->run = take_text(&next);
    job->workflow = take_text(&next);
    job->actor = take_text(&next);
    job->scope_count = head->scope_count;
    for (size_t index = 0; index < head->scope_count; index++) {
        job->scopes[index] =
            (struct scope){take_text(&next), head->readable[index], head->writable[index]};
    }
    job->claims = *next ? next : NULL;
    return STATUS_OK;
}
