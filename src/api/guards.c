#include "api/guards.h"

#include "api/forges/forges.h"
#include "api/routes.h"
#include "base/text.h"
#include "engine/names.h"

#include <strings.h>

const char *credentials_in(const struct request *request, const char *scheme)
{
    const char *header = request_header(request, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return "";
    header += strlen(scheme);
    return header + strspn(header, " ");
}

const char *bearer_token(const struct request *request)
{
    return credentials_in(request, "Bearer ");
}

const char *basic_password(struct bytes encoded, struct arena *arena)
{
    struct buffer pair = buffer_over(arena_allocate(arena, encoded.size + 1), encoded.size + 1);
    const char *colon =
        base64_decode(encoded, BASE64_STANDARD, &pair) ? strchr(pair.data, ':') : NULL;
    return colon ? colon + 1 : "";
}

const char *basic_or_bearer_token(struct request *request)
{
    const struct bytes encoded = bytes_of_text(credentials_in(request, "Basic "));
    return encoded.size > 0 ? basic_password(encoded, &request->arena) : bearer_token(request);
}

static void release_identity(void *identity)
{
    identity_release(identity);
}

enum status guard_job(struct request *request, struct error *error)
{
    return guard_job_token(request, bearer_token(request), error);
}

static enum status verify_token(struct request *request, const char *token, struct error *error)
{
    const struct services *services = services_of(request);
    struct identity *identity = arena_allocate(&request->arena, sizeof *identity);
    request_defer(request, release_identity, identity);
    request->job = &identity->job;
    return auth_verify(services->auth, token, engine_token_epoch(services->engine), identity,
                       error);
}

/* A token that can be verified costs no look at what Gitea's runners have registered. */
static enum status identify(struct request *request, const char *token, struct error *error)
{
    if (is_from_forgejo(request))
        return forgejo_identify(request, error);

    const struct settings *settings = services_of(request)->runtime->settings;
    enum status verified = verify_token(request, token, error);
    bool is_unproven = verified == STATUS_UNAUTHENTICATED || settings->skip_token_validation;
    if (!settings->runner_cache_secret || !*token || !is_unproven)
        return verified;

    struct error failure;
    enum status status = gitea_identify(request, token, &failure);
    if (status == STATUS_OK)
        return status;
    if (status != STATUS_ABSENT)
        return fail(error, status, "%s", failure.message);
    if (verified == STATUS_OK)
        return verified;
    return fail(error, verified, "no Gitea runner has this token registered, and %s",
                error->message);
}

enum status guard_job_token(struct request *request, const char *token, struct error *error)
{
    enum status status = identify(request, token, error);
    if (status != STATUS_OK)
        return status;
    request_note(request, LOG_TEXT("repository", request->job->repository));
    memcpy(&request->job_tag, request->job->id.bytes, sizeof request->job_tag);
    status = engine_admit(services_of(request)->engine, request->job, error);
    request->is_authenticated = status == STATUS_OK;
    return status;
}
