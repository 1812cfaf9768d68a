/* Three kinds of repository never share a name, unless an own token asks for a numeric id:
 *   the issuer's   digits
 *   our own        any name without a colon
 *   unverified     "unverified:" and whatever the token says */
#include "auth/claims.h"

#include "base/crypto.h"
#include "base/text.h"

/* Stands in for the repository and the scope that act and Gitea leave out. */
#define UNNAMED "default"

/* Facts that are there already stay. */
static void add_facts(json_t *facts, json_t *source)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (source, name, value) {
        if (json_object_get(facts, name))
            continue;
        if (json_string_length(value) > 0) {
            json_object_set(facts, name, value);
        } else if (json_is_integer(value)) {
            json_object_set_new(facts, name,
                                json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)));
        }
    }
}

static json_t *gather_facts(json_t *claims)
{
    json_t *facts = json_object();
    json_t *extra = json_loads(member_text(claims, "oidc_extra"), JSON_REJECT_DUPLICATES, NULL);
    add_facts(facts, claims);
    add_facts(facts, extra);
    json_decref(extra);
    return facts;
}

static bool is_id(const char *text)
{
    int64_t number = 0;
    return parse_count(text, &number) && strlen(text) <= GITHUB_ID_MAX_BYTES;
}

static enum status name_repository(struct claims *claims, enum trust trust, struct error *error)
{
    const char *name = member_text(claims->facts, "repository_id");
    if (trust == TRUST_ISSUER && !*name) {
        return fail(error, STATUS_UNAUTHENTICATED,
                    "the token has no repository_id claim, so its repository cannot be told from "
                    "another. GitHub Enterprise Server may give such tokens: use one from "
                    "`actions-cached token` instead");
    }
    if (trust == TRUST_ISSUER && !is_id(name))
        return fail(error, STATUS_UNAUTHENTICATED, "the token's repository_id is not a number");
    if (trust != TRUST_ISSUER && !*name)
        name = member_text(claims->facts, "repository");
    if (!text_format(claims->repository, sizeof claims->repository, "%s%s",
                     trust == TRUST_NONE ? "unverified:" : "", *name ? name : UNNAMED)) {
        return fail(error, STATUS_UNAUTHENTICATED, "the token's repository is longer than %d bytes",
                    REPOSITORY_MAX_BYTES);
    }
    claims->job.repository = claims->repository;
    return STATUS_OK;
}

/* A scope that is granted twice has both grants. */
static enum status add_scope(struct job *job, const char *name, json_int_t permission,
                             struct error *error)
{
    if (!*name || strlen(name) > SCOPE_MAX_BYTES) {
        return fail(error, STATUS_UNAUTHENTICATED,
                    "a scope of the token is empty or longer than %d bytes", SCOPE_MAX_BYTES);
    }
    size_t index = 0;
    while (index < job->scope_count && strcmp(job->scopes[index].name, name) != 0)
        index++;
    if (index == JOB_MAX_SCOPES) {
        return fail(error, STATUS_UNAUTHENTICATED, "the token has more than %d scopes",
                    JOB_MAX_SCOPES);
    }
    job->scope_count += index == job->scope_count;
    job->scopes[index].name = name;
    job->scopes[index].readable |= (permission & PERMISSION_READ) != 0;
    job->scopes[index].writable |= (permission & PERMISSION_WRITE) != 0;
    return STATUS_OK;
}

static enum status add_grant(struct job *job, json_t *grant, enum trust trust, struct error *error)
{
    const char *name = NULL;
    json_int_t permission = 0;
    if (json_unpack(grant, "{s:s, s:I}", "Scope", &name, "Permission", &permission) != 0 ||
        permission < 0) {
        return fail(error, STATUS_UNAUTHENTICATED,
                    "a member of the token's ac claim lacks a Scope or a Permission");
    }
    /* act and Gitea grant one nameless scope with no read bit, yet their jobs expect to read. */
    if (trust == TRUST_NONE && !*name)
        return add_scope(job, UNNAMED, permission | PERMISSION_READ, error);
    return add_scope(job, name, permission, error);
}

static void put_writable_first(struct job *job)
{
    size_t writable_count = 0;
    for (size_t index = 0; index < job->scope_count; index++) {
        struct scope scope = job->scopes[index];
        if (scope.writable) {
            struct scope *place = &job->scopes[writable_count];
            memmove(place + 1, place, (index - writable_count++) * sizeof scope);
            *place = scope;
        }
    }
}

static enum status read_scopes(struct claims *claims, const json_t *source, enum trust trust,
                               struct error *error)
{
    /* A job with `cache-mode: none` has no ac, and so no rights. */
    if (!json_object_get(source, "ac"))
        return STATUS_OK;
    claims->grants = json_loads(member_text(source, "ac"), JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_array(claims->grants))
        return fail(error, STATUS_UNAUTHENTICATED, "the token's ac claim is not a list of scopes");
    enum status status = STATUS_OK;
    for (size_t index = 0; index < json_array_size(claims->grants) && status == STATUS_OK; index++)
        status = add_grant(&claims->job, json_array_get(claims->grants, index), trust, error);
    put_writable_first(&claims->job);
    return status;
}

static const char *provenance(const json_t *facts, const char *name)
{
    const char *text = member_text(facts, name);
    return strlen(text) <= PROVENANCE_MAX_BYTES ? text : "";
}

/* auth_trade wrote this, from a job that was checked then. */
static enum status read_traded_job(json_t *traded, struct claims *claims, struct error *error)
{
    struct job *job = &claims->job;
    job->repository = member_text(traded, "repository");
    job->owner = member_text(traded, "owner");
    job->repository_name = member_text(traded, "name");
    job->run = member_text(traded, "run");
    job->workflow = member_text(traded, "workflow");
    job->actor = member_text(traded, "actor");
    claims->issuers_facts = json_object_get(traded, "claims");
    if (!hex_decode(member_text(traded, "id"), &job->id, sizeof job->id))
        return fail(error, STATUS_UNAUTHENTICATED, "the token names no job");
    return STATUS_OK;
}

enum status claims_read(const struct jwt *jwt, enum trust trust, struct claims *claims,
                        struct error *error)
{
    *claims = (struct claims){.facts = gather_facts(jwt->claims)};
    claims->issuers_facts = trust == TRUST_ISSUER ? claims->facts : NULL;
    struct job *job = &claims->job;
    struct digest digest = sha256(jwt->signed_part);
    memcpy(job->id.bytes, digest.bytes, sizeof job->id.bytes);
    const char *owner = member_text(claims->facts, "repository_owner_id");
    job->owner = trust == TRUST_ISSUER && is_id(owner) ? owner : "";
    job->repository_name = provenance(claims->facts, "repository");
    job->run = provenance(claims->facts, "run_id");
    job->workflow = provenance(claims->facts, "workflow_ref");
    job->actor = provenance(claims->facts, "actor");

    enum status status = read_scopes(claims, jwt->claims, trust, error);
    if (status != STATUS_OK)
        return status;
    json_t *traded = trust == TRUST_OWN ? json_object_get(jwt->claims, TRADED_JOB_CLAIM) : NULL;
    return traded ? read_traded_job(traded, claims, error) : name_repository(claims, trust, error);
}

void claims_free(struct claims *claims)
{
    json_decref(claims->facts);
    json_decref(claims->grants);
}
