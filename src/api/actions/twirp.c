/* Protocol v2: CacheService over Twirp. A reply is encoded as its request was; errors are JSON. */
#include "api/actions/admission.h"
#include "api/actions/calls.h"
#include "api/actions/passthrough.h"
#include "api/actions/twirp_messages.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "base/buildkit.h"

#include <strings.h>

#define PROTOBUF_TYPE "application/protobuf"

typedef enum status procedure(struct request *request, const struct twirp_call *call,
                              struct twirp_answer *answer, struct error *error);

static enum status create(struct request *request, const struct twirp_call *call,
                          struct twirp_answer *answer, struct error *error)
{
    struct reservation reservation = {
        .key = call->keys[0], .version = call->version, .size = SIZE_UNKNOWN};
    struct reserved reserved = {0};
    enum status status = call_reserve(request, reservation, &reserved, error);
    answer->url = reserved.url;
    answer->ok = status == STATUS_OK;
    if (status != STATUS_DENIED && status != STATUS_NO_SPACE)
        return status;

    /* The toolkit would hide the text of an error, and blame another job. This it shows. */
    answer->text = error->message;
    const struct runtime *runtime = services_of(request)->runtime;
    /* The guard has logged a job that is not admitted. */
    if (request->job)
        log_event(runtime->log, LOG_WARNING, "v2 reserve refused",
                  LOG_TEXT("repository", request->job->repository),
                  LOG_TEXT("error", error->message));
    request_note(request, LOG_TEXT("result", "refused"));
    metric_add(runtime->metrics,
               status == STATUS_DENIED ? METRIC_REFUSED_DENIED : METRIC_REFUSED_NO_SPACE, 1);
    return STATUS_OK;
}

static enum status finalize(struct request *request, const struct twirp_call *call,
                            struct twirp_answer *answer, struct error *error)
{
    struct finalization finalization = {.key = call->keys[0],
                                        .version = call->version,
                                        .size = call->size,
                                        .is_droppable = is_buildkit_version(call->version)};
    answer->ok = true;
    return call_finalize(request, finalization, &answer->entry, error);
}

static enum status look_up(struct request *request, const struct twirp_call *call,
                           struct twirp_answer *answer, struct error *error)
{
    struct lookup lookup = {
        .version = call->version, .keys = call->keys, .key_count = call->key_count};
    struct hit hit;
    enum status status = call_lookup(request, lookup, &hit, &answer->url, error);
    answer->ok = answer->url != NULL;
    if (answer->ok)
        answer->text = arena_text(&request->arena, bytes_of_text(hit.key));
    return status;
}

static bool is_media_type(const char *header, const char *type)
{
    return header && strcspn(header, "; \t") == strlen(type) &&
           strncasecmp(header, type, strlen(type)) == 0;
}

static enum status serve(struct request *request, enum twirp_method method, procedure *run,
                         struct error *error)
{
    /* A job that is not admitted goes on using the cache that it had before. */
    const struct job *job;
    if (admitted_job(request, &job, error) == STATUS_DENIED &&
        passthrough_admit(request, error) == STATUS_OK) {
        request_note(request, LOG_TEXT("result", "forwarded"));
        return passthrough_forward(request, request->path + strlen(request->mount), error);
    }

    const char *type = request_header(request, "Content-Type");
    enum twirp_encoding encoding = is_media_type(type, JSON_TYPE) ? TWIRP_JSON : TWIRP_PROTOBUF;
    if (encoding == TWIRP_PROTOBUF && !is_media_type(type, PROTOBUF_TYPE))
        return fail(error, STATUS_INVALID, "Content-Type must be " JSON_TYPE " or " PROTOBUF_TYPE);

    struct twirp_call call;
    struct twirp_answer answer = {0};
    enum status status =
        twirp_decode(method, encoding, buffer_bytes(&request->body), &request->arena, &call, error);
    if (status == STATUS_OK)
        status = run(request, &call, &answer, error);
    if (status != STATUS_OK)
        return status;
    twirp_encode(method, encoding, &answer, &request->reply);
    reply_with(request, HTTP_OK, encoding == TWIRP_JSON ? JSON_TYPE : PROTOBUF_TYPE);
    return STATUS_OK;
}

static enum status serve_lookup(struct request *request, struct error *error)
{
    return serve(request, TWIRP_LOOKUP, look_up, error);
}

static enum status serve_create(struct request *request, struct error *error)
{
    return serve(request, TWIRP_CREATE, create, error);
}

static enum status serve_finalize(struct request *request, struct error *error)
{
    return serve(request, TWIRP_FINALIZE, finalize, error);
}

static const struct route routes[] = {
    {"POST", "/GetCacheEntryDownloadURL", "v2 lookup", serve_lookup, NULL},
    {"POST", "/CreateCacheEntry", "v2 reserve", serve_create, NULL},
    {"POST", "/FinalizeCacheEntryUpload", "v2 finalize", serve_finalize, NULL},
};

const struct route_table twirp_routes = {
    .prefix = "/twirp/github.actions.results.api.v1.CacheService",
    .served_anywhere = true,
    .guard = guard_cache_call,
    .refuse = refuse_in_twirp_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
