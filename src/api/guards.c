#include "api/guards.h"

#include "api/routes.h"
#include "base/crypto.h"
#include "engine/names.h"

#include <strings.h>

const char *bearer_token(const struct request *request)
{
    static const char scheme[] = "Bearer ";
    const char *header = request_header(request, "Authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return "";
    header += strlen(scheme);
    return header + strspn(header, " ");
}

static void release_identity(void *identity)
{
    identity_release(identity);
}

enum status guard_job(struct request *request, struct error *error)
{
    const struct services *services = services_of(request);
    struct identity *identity = arena_allocate(&request->arena, sizeof *identity);
    request_defer(request, release_identity, identity);
    request->job = &identity->job;

    enum status status = auth_verify(services->auth, bearer_token(request),
                                     engine_token_epoch(services->engine), identity, error);
    if (status != STATUS_OK)
        return status;
    request_note(request, LOG_TEXT("repository", identity->job.repository));
    status = engine_admit(services->engine, &identity->job, error);
    request->is_authenticated = status == STATUS_OK;
    return status;
}

enum status guard_management_key(struct request *request, struct error *error)
{
    const char *key = request_header(request, "X-Api-Key");
    if (!key)
        return fail(error, STATUS_UNAUTHENTICATED, "the management key is missing from X-Api-Key");
    if (!secrets_equal(bytes_of_text(key), bytes_of_text(services_of(request)->management_key)))
        return fail(error, STATUS_UNAUTHENTICATED, "X-Api-Key is not the management key");
    request->is_authenticated = true;
    return STATUS_OK;
}
