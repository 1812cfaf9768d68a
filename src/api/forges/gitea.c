/* Gitea's runner registers each job's token when the job starts, and revokes it at the end. */
#include "api/forges/forges.h"
#include "api/guards.h"
#include "api/json.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "auth/forge.h"
#include "engine/registrations.h"

static const char *secret_of(const struct request *request)
{
    return services_of(request)->runtime->settings->runner_cache_secret;
}

enum status gitea_identify(struct request *request, const char *token, struct error *error)
{
    struct forge_job *forge = arena_allocate(&request->arena, sizeof *forge);
    enum status status = engine_find_registration(services_of(request)->engine,
                                                  gitea_token_digest(secret_of(request), token),
                                                  forge->repository, error);
    if (status == STATUS_OK) {
        gitea_job(token, forge);
        request->job = &forge->job;
    } else if (status != STATUS_ABSENT) {
        /* The database's own words may name its host, so only the log has them. */
        request_note(request, LOG_TEXT("cause", error->message));
        status = fail(error, STATUS_UNAVAILABLE, "the server's database failed");
    }
    return status;
}

static enum status guard_runner(struct request *request, struct error *error)
{
    if (!secret_of(request))
        return fail(error, STATUS_ABSENT,
                    "runners cannot register jobs, since RUNNER_CACHE_SECRET is unset");
    if (!secrets_equal(bytes_of_text(bearer_token(request)), bytes_of_text(secret_of(request))))
        return fail(error, STATUS_UNAUTHENTICATED,
                    "the runner's cache.external_secret must be the server's RUNNER_CACHE_SECRET");
    request->is_authenticated = true;
    return STATUS_OK;
}

struct call {
    struct digest token;
    const char *repository; /* as sent */
};

static enum status read_call(struct request *request, struct call *call, struct error *error)
{
    json_t *body;
    enum status status = json_read_object(buffer_bytes(&request->body), &body, error);
    if (status != STATUS_OK)
        return status;
    const char *token = "";
    status =
        json_read_text(json_object_get(body, "token"), "token", &request->arena, &token, error);
    if (status == STATUS_OK)
        status = json_read_text(json_object_get(body, "repo"), "repo", &request->arena,
                                &call->repository, error);
    json_decref(body);
    if (status == STATUS_OK && !*token)
        return fail(error, STATUS_INVALID, "the body must give the job's token");
    call->token = gitea_token_digest(secret_of(request), token);
    return status;
}

static enum status register_job(struct request *request, struct error *error)
{
    struct call call;
    char repository[REPOSITORY_MAX_BYTES + 1];
    enum status status = read_call(request, &call, error);
    if (status == STATUS_OK)
        status = forge_repository(GITEA_PREFIX, call.repository, repository, error);
    if (status != STATUS_OK)
        return status;
    request_note(request, LOG_TEXT("repository", repository));

    /* Any other results_url would send the job's artifact calls through this server. With this one
     * they go straight to Gitea, and cache clients use v1. */
    buffer_append_text(&request->reply, "{\"results_url\":\"\"}");
    reply_with(request, HTTP_OK, JSON_TYPE);
    return engine_register_token(services_of(request)->engine, call.token, repository,
                                 FORGE_JOB_LIFETIME_MS, error);
}

static enum status revoke_job(struct request *request, struct error *error)
{
    struct call call;
    enum status status = read_call(request, &call, error);
    if (status != STATUS_OK)
        return status;
    buffer_append_text(&request->reply, "{}");
    reply_with(request, HTTP_OK, JSON_TYPE);
    return engine_revoke_token(services_of(request)->engine, call.token, error);
}

static const struct route routes[] = {
    {"POST", "/register", "register job", register_job, NULL},
    {"POST", "/revoke", "revoke job", revoke_job, NULL},
};

const struct route_table gitea_routes = {
    .prefix = "/_internal",
    .served_anywhere = true,
    .guard = guard_runner,
    .refuse = refuse_in_management_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
