/* The management routes that decide who is let in: own tokens, secrets, and owners' names. */
#include "api/management/management.h"
#include "engine/names.h"
#include "engine/secrets.h"

#define DEFAULT_REF "refs/heads/main"

enum {
    DEFAULT_LIFETIME_SECONDS = 24 * 3600,
    GRACE_MAX_SECONDS = 365 * 24 * 3600,
};

static enum status mint(struct request *request, const struct token_request *order,
                        struct error *error)
{
    const struct services *services = services_of(request);
    enum status status = engine_refresh_secrets(services->engine, error);
    if (status == STATUS_OK) {
        buffer_append_text(&request->reply, "{\"token\":\"");
        status = auth_mint(services->auth, order, engine_token_epoch(services->engine),
                           &request->reply, error);
    }
    if (status == STATUS_OK) {
        buffer_append_text(&request->reply, "\"}");
        request_note(request, LOG_TEXT("repository", order->repository));
        reply_header(request, "Cache-Control", "no-store");
        reply_with(request, HTTP_OK, JSON_TYPE);
    }
    return status;
}

static enum status create_token(struct request *request, struct error *error)
{
    struct token_request order = {.ref = DEFAULT_REF};
    struct text_list read_refs = {.count = 0};
    int64_t seconds = DEFAULT_LIFETIME_SECONDS;
    const struct parameter parameters[] = {
        {"repository", .text = &order.repository, .is_required = true},
        {"ref", .text = &order.ref},
        {"readRefs", .list = &read_refs},
        {"readOnly", .flag = &order.read_only},
        {"ttlSeconds", .number = &seconds, .least = 1},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    if (status != STATUS_OK)
        return status;

    order.read_refs = read_refs.items;
    order.read_ref_count = read_refs.count;
    if (__builtin_mul_overflow(seconds, SECOND_MS, &order.lifetime_ms))
        order.lifetime_ms = INT64_MAX;
    return mint(request, &order, error);
}

static enum status revoke_tokens(struct request *request, struct error *error)
{
    int64_t epoch = 0;
    enum status status = parameters_read(request, NULL, 0, error);
    if (status == STATUS_OK)
        status = engine_fresh_token_epoch(services_of(request)->engine, true, &epoch, error);
    return status == STATUS_OK ? reply_with_json(request, json_object()) : status;
}

/* The new key is not in the answer, or whoever had stolen the old one could keep up. */
static enum status rotate_management_key(struct request *request, struct error *error)
{
    const struct services *services = services_of(request);
    enum status status = parameters_read(request, NULL, 0, error);
    if (status == STATUS_OK)
        status = engine_rotate_management_key(services->engine, error);
    if (status != STATUS_OK)
        return status;
    log_message(services->runtime->log, LOG_INFO, "the management key was rotated");
    return reply_with_json(request, json_object());
}

static enum status rotate_signing_secret(struct request *request, struct error *error)
{
    const struct services *services = services_of(request);
    int64_t seconds = DEFAULT_GRACE_MS / SECOND_MS;
    const struct parameter parameter = {"graceSeconds", .number = &seconds,
                                        .most = GRACE_MAX_SECONDS};
    enum status status = parameters_read(request, &parameter, 1, error);
    if (status == STATUS_OK)
        status = engine_rotate_signing_secret(services->engine, seconds * SECOND_MS, error);
    if (status != STATUS_OK)
        return status;
    log_event(services->runtime->log, LOG_INFO, "the signing secret was rotated",
              LOG_NUMBER("grace_seconds", seconds));
    return reply_with_json(request, json_object());
}

static enum status forget_owner(struct request *request, struct error *error)
{
    const char *name = NULL;
    const struct parameter parameter = {"name", .text = &name, .is_required = true};
    enum status status = parameters_read(request, &parameter, 1, error);
    if (status == STATUS_OK)
        status = engine_forget_owner(services_of(request)->engine, name, error);
    return status == STATUS_OK ? reply_with_json(request, json_object()) : status;
}

static const struct route routes[] = {
    {"POST", "/tokens", "create token", create_token, NULL},
    {"DELETE", "/tokens", "revoke tokens", revoke_tokens, NULL},
    {"POST", "/rotations/management-key", "rotate key", rotate_management_key, NULL},
    {"POST", "/rotations/signing-secret", "rotate secret", rotate_signing_secret, NULL},
    {"DELETE", "/owners", "forget owner", forget_owner, NULL},
};

const struct route_table token_routes = {MANAGEMENT_TABLE(routes)};
