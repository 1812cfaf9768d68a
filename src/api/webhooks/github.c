/* GitHub's webhook, which tells of refs that have ended. Its signature is of the body, so it can be
 * checked only once that has arrived. Nothing is parsed before then. */
#include "api/refusals.h"
#include "api/routes.h"
#include "api/webhooks/github_event.h"
#include "base/crypto.h"
#include "base/text.h"
#include "engine/refs.h"

#define SIGNATURE_HEADER "X-Hub-Signature-256"
#define EVENT_HEADER "X-GitHub-Event"

enum {
    /* A pull request's event has about 30 KiB, and a description of up to 65,536 characters. */
    BODY_MAX_BYTES = 1 * MIB,
    BODY_EXPANSION = 8,
};

static const char *secret_of(const struct request *request)
{
    return services_of(request)->runtime->settings->github_webhook_secret;
}

static enum status open_delivery(struct request *request, struct error *error)
{
    if (!secret_of(request))
        return fail(error, STATUS_ABSENT, "webhooks are off, since GITHUB_WEBHOOK_SECRET is unset");

    const char *header = request_header(request, SIGNATURE_HEADER);
    const char *digits = header ? text_after(header, "sha256=") : NULL;
    request->state = arena_allocate(&request->arena, sizeof(struct digest));
    if (!digits || !hex_decode(digits, request->state, sizeof(struct digest)))
        return fail(error, STATUS_UNAUTHENTICATED,
                    SIGNATURE_HEADER " is missing or malformed: give the webhook its secret");
    request_allow_body(request, BODY_MAX_BYTES, BODY_EXPANSION);
    return STATUS_OK;
}

static enum status check_signature(struct request *request, struct error *error)
{
    const struct digest *given = request->state;
    struct digest expected =
        hmac_sha256(bytes_of_text(secret_of(request)), buffer_bytes(&request->body));
    if (!secrets_equal(BYTES_OF(*given), BYTES_OF(expected)))
        return fail(error, STATUS_UNAUTHENTICATED,
                    "the signature is wrong: the webhook's secret must be GITHUB_WEBHOOK_SECRET");
    request->is_authenticated = true;
    return STATUS_OK;
}

/* GitHub shows the reply in its list of deliveries. */
static enum status apply(struct request *request, const struct ref_event *event,
                         struct error *error)
{
    struct engine *engine = services_of(request)->engine;
    if (event->change == REF_UNCHANGED) {
        buffer_append_text(&request->reply, "nothing to do");
        return STATUS_OK;
    }
    bool has_ended = event->change == REF_ENDED;
    request_note(request, LOG_TEXT("repository", event->repository));
    request_note(request, LOG_TEXT(has_ended ? "ended" : "reopened", event->ref));
    buffer_format(&request->reply, "%s %s", has_ended ? "ended" : "reopened", event->ref);
    return has_ended ? engine_end_ref(engine, event->repository, event->ref, error)
                     : engine_reopen_ref(engine, event->repository, event->ref, error);
}

static enum status receive_delivery(struct request *request, struct error *error)
{
    const char *name = request_header(request, EVENT_HEADER);
    struct ref_event event;

    enum status status = check_signature(request, error);
    if (status != STATUS_OK)
        return status;
    if (!name)
        return fail(error, STATUS_INVALID, EVENT_HEADER " is missing");
    status = github_event_read(name, buffer_bytes(&request->body), &event, error);
    if (status == STATUS_OK)
        status = apply(request, &event, error);
    if (status == STATUS_OK)
        reply_with(request, HTTP_OK, TEXT_TYPE);
    return status;
}

static const struct route routes[] = {
    {"POST", "/github", "webhook", receive_delivery, open_delivery},
};

const struct route_table webhook_routes = {
    .prefix = "/webhooks",
    .refuse = refuse_in_management_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
