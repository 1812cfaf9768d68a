/* The server's own tokens are HS256, and have the claims that BuildKit insists on: `ac`, an `exp`
 * in the future and an `nbf` in the past. */
#include "auth/claims.h"
#include "auth/state.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    LIFETIME_MAX_DAYS = 3650,
    /* BuildKit allows nothing for a clock that is behind ours. */
    BACKDATED_SECONDS = 3600,
};

static enum status check_word(const char *what, const char *word, size_t limit_bytes,
                              struct error *error)
{
    struct bytes bytes = bytes_of_text(word);
    if (bytes.size == 0 || bytes.size > limit_bytes || !text_is_valid(bytes))
        return fail(error, STATUS_INVALID, "%s must be 1 to %zu bytes of UTF-8", what, limit_bytes);
    for (; *word; word++) {
        if (*word == ' ' || iscntrl((uint8_t)*word)) {
            return fail(error, STATUS_INVALID, "%s cannot hold a space or a control character",
                        what);
        }
    }
    return STATUS_OK;
}

static enum status check_order(const struct token_request *order, struct error *error)
{
    if (order->lifetime_ms < SECOND_MS || order->lifetime_ms > LIFETIME_MAX_DAYS * DAY_MS) {
        return fail(error, STATUS_INVALID, "a token lives from 1 second to %d days",
                    LIFETIME_MAX_DAYS);
    }
    if (order->read_ref_count >= JOB_MAX_SCOPES)
        return fail(error, STATUS_INVALID, "a token has at most %d refs", JOB_MAX_SCOPES);
    if (strchr(order->repository, ':'))
        return fail(error, STATUS_INVALID, "the repository cannot hold a colon");
    enum status status =
        check_word("the repository", order->repository, REPOSITORY_MAX_BYTES, error);
    for (size_t index = 0; index <= order->read_ref_count && status == STATUS_OK; index++) {
        const char *ref = index < order->read_ref_count ? order->read_refs[index] : order->ref;
        status = check_word("a ref", ref, SCOPE_MAX_BYTES, error);
    }
    return status;
}

static void add_grant(json_t *grants, const char *ref, int permission)
{
    json_array_append_new(grants, json_pack("{s:s, s:i}", "Scope", ref, "Permission", permission));
}

/* Frees `value`. The caller frees the text. */
static char *compact_text(json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);
    REQUIRE(text);
    json_decref(value);
    return text;
}

static json_t *write_claims(const struct token_request *order, int64_t now_ms, int64_t epoch)
{
    json_t *grants = json_array();
    add_grant(grants, order->ref, PERMISSION_READ | (order->read_only ? 0 : PERMISSION_WRITE));
    for (size_t index = 0; index < order->read_ref_count; index++)
        add_grant(grants, order->read_refs[index], PERMISSION_READ);
    char *grants_text = compact_text(grants);

    /* Makes each token a job of its own. */
    uint8_t nonce[16];
    char nonce_text[HEX_TEXT_BYTES(sizeof nonce)];
    random_fill(nonce, sizeof nonce);
    hex_encode(BYTES_OF(nonce), nonce_text);

    json_int_t issued = now_ms / SECOND_MS;
    json_int_t expires = (now_ms + order->lifetime_ms + SECOND_MS - 1) / SECOND_MS;
    json_t *claims =
        json_pack("{s:s, s:s, s:s, s:s, s:I, s:I, s:I, s:I}", "iss", OWN_ISSUER, "jti", nonce_text,
                  "repository", order->repository, "ac", grants_text, "iat", issued, "nbf",
                  issued - BACKDATED_SECONDS, "exp", expires, EPOCH_CLAIM, (json_int_t)epoch);
    free(grants_text);
    return claims;
}

/* Frees `payload`. */
static enum status append_token(struct auth *auth, json_t *payload, struct buffer *token,
                                struct error *error)
{
    char *claims = compact_text(payload);
    size_t start = token->size;
    buffer_append_base64(token, bytes_of_text("{\"alg\":\"HS256\",\"typ\":\"JWT\"}"), BASE64_URL);
    buffer_append_text(token, ".");
    buffer_append_base64(token, bytes_of_text(claims), BASE64_URL);
    free(claims);

    struct bytes signed_part = {buffer_text(token) + start, token->size - start};
    struct digest signature = keyring_sign(auth->keyring, SIGNATURE_OF_TOKEN, signed_part);
    buffer_append_text(token, ".");
    buffer_append_base64(token, BYTES_OF(signature), BASE64_URL);
    if (token->overflowed)
        return fail(error, STATUS_TOO_LARGE, "the token is longer than %zu bytes", token->limit);
    return STATUS_OK;
}

enum status auth_mint(struct auth *auth, const struct token_request *order, int64_t token_epoch,
                      struct buffer *token, struct error *error)
{
    enum status status = check_order(order, error);
    if (status != STATUS_OK)
        return status;
    json_t *claims = write_claims(order, clock_now(auth->runtime->clock), token_epoch);
    return append_token(auth, claims, token, error);
}

/* The allow-list judges each request by these. Two long ones say only what others do. */
static json_t *issuers_claims(const char *claims)
{
    json_t *object = claims ? json_object() : NULL;
    for (const char *claim = claims; claim && *claim; claim += strlen(claim) + 1) {
        size_t name_size = strcspn(claim, "=");
        if (!text_after(claim, "ac=") && !text_after(claim, "oidc_extra="))
            json_object_setn_new(object, claim, name_size, json_string(claim + name_size + 1));
    }
    return object;
}

static json_t *describe_job(const struct job *job)
{
    char id[HEX_TEXT_BYTES(sizeof job->id)];
    hex_encode(BYTES_OF(job->id), id);
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:o*}", "id", id, "repository",
                     job->repository, "owner", job->owner, "name", job->repository_name, "run",
                     job->run, "workflow", job->workflow, "actor", job->actor, "claims",
                     issuers_claims(job->claims));
}

enum status auth_trade(struct auth *auth, const struct job *job, struct buffer *token,
                       struct error *error)
{
    json_t *grants = json_array();
    for (const struct scope *scope = job->scopes; scope < job->scopes + job->scope_count; scope++)
        add_grant(grants, scope->name,
                  (scope->readable ? PERMISSION_READ : 0) |
                      (scope->writable ? PERMISSION_WRITE : 0));
    char *grants_text = compact_text(grants);

    json_int_t now = clock_now(auth->runtime->clock) / SECOND_MS;
    json_int_t expires = job->expires_seconds ? job->expires_seconds : now + DAY_MS / SECOND_MS;
    json_t *epoch = job->revoked_by_epoch ? json_integer(job->revoked_by_epoch - 1) : NULL;
    json_t *claims = json_pack("{s:s, s:s, s:I, s:I, s:o*, s:o}", "iss", OWN_ISSUER, "ac",
                               grants_text, "nbf", now - BACKDATED_SECONDS, "exp", expires,
                               EPOCH_CLAIM, epoch, TRADED_JOB_CLAIM, describe_job(job));
    free(grants_text);
    return append_token(auth, claims, token, error);
}
