/* The management routes for the server's own tokens. */
#include "api/guards.h"
#include "api/json.h"
#include "api/refusals.h"
#include "api/routes.h"
#include "base/text.h"

#define DEFAULT_REF "refs/heads/main"

enum {
    DEFAULT_LIFETIME_SECONDS = 24 * 3600
};

static enum status read_refs(const json_t *list, struct arena *arena, struct token_order *order,
                             struct error *error)
{
    if (list && !json_is_array(list))
        return fail(error, STATUS_INVALID, "readRefs must be a list");
    order->read_ref_count = json_array_size(list);
    const char **refs = arena_allocate(arena, order->read_ref_count * sizeof *refs);
    order->read_refs = refs;
    enum status status = STATUS_OK;
    for (size_t index = 0; index < order->read_ref_count && status == STATUS_OK; index++)
        status = json_read_text(json_array_get(list, index), "a ref", arena, &refs[index], error);
    return status;
}

/* An unknown member is refused: a misspelt readOnly must not give a token that writes. */
static enum status read_order(json_t *body, struct arena *arena, struct token_order *order,
                              struct error *error)
{
    *order = (struct token_order){.ref = DEFAULT_REF};
    json_t *list = NULL;
    int read_only = false;
    json_int_t seconds = DEFAULT_LIFETIME_SECONDS;
    json_error_t fault;
    if (json_unpack_ex(body, &fault, JSON_STRICT, "{s:s, s?s, s?o, s?b, s?I}", "repository",
                       &order->repository, "ref", &order->ref, "readRefs", &list, "readOnly",
                       &read_only, "ttlSeconds", &seconds) != 0) {
        return fail(error, STATUS_INVALID,
                    "the body must be {repository, ref?, readRefs?, readOnly?, ttlSeconds?}: %s",
                    fault.text);
    }
    order->read_only = read_only;
    if (__builtin_mul_overflow(seconds, SECOND_MS, &order->lifetime_ms))
        order->lifetime_ms = INT64_MAX;
    return read_refs(list, arena, order, error);
}

static enum status mint(struct request *request, const struct token_order *order,
                        struct error *error)
{
    const struct services *services = services_of(request);
    int64_t epoch = 0;
    enum status status = engine_fresh_token_epoch(services->engine, false, &epoch, error);
    if (status == STATUS_OK) {
        buffer_append_text(&request->reply, "{\"token\":\"");
        status = auth_mint(services->auth, order, epoch, &request->reply, error);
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
    json_t *body = NULL;
    enum status status = json_read_object(buffer_bytes(&request->body), &body, error);
    if (status != STATUS_OK)
        return status;
    struct token_order order;
    status = read_order(body, &request->arena, &order, error);
    if (status == STATUS_OK)
        status = mint(request, &order, error);
    json_decref(body);
    return status;
}

static enum status revoke_tokens(struct request *request, struct error *error)
{
    int64_t epoch = 0;
    enum status status =
        engine_fresh_token_epoch(services_of(request)->engine, true, &epoch, error);
    if (status == STATUS_OK) {
        buffer_append_text(&request->reply, "{}");
        reply_with(request, HTTP_OK, JSON_TYPE);
    }
    return status;
}

static const struct route routes[] = {
    {"POST", "/tokens", "create token", create_token, NULL},
    {"DELETE", "/tokens", "revoke tokens", revoke_tokens, NULL},
};

const struct route_table token_routes = {
    .prefix = "/management-api",
    .guard = guard_management_key,
    .refuse = refuse_in_management_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
