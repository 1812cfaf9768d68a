/* What each key may call. Both limits are judged here, before any handler, so a new route is closed
 * to the read-only key unless it is a GET, and to a limited key until it is in the list below. */
#include "api/guards.h"

#include "api/routes.h"
#include "base/crypto.h"
#include "engine/names.h"
#include "engine/secrets.h"

/* The routes that show nothing outside `request->within`. */
static const char *const limited_paths[] = {
    "/status",
    "/cache-entries",
    "/cache-entries/*",
    "/cache-entries/match",
    "/explanation",
    "/lookups",
    "/removals",
    "/repositories",
    "/*/*/actions/caches",
    "/*/*/actions/cache/usage",
};

static bool honours_limit(const struct route *route)
{
    for (size_t index = 0; index < COUNT_OF(limited_paths); index++)
        if (strcmp(route->path, limited_paths[index]) == 0)
            return true;
    return false;
}

static enum status limit_to_repositories(struct request *request, struct error *error)
{
    if (!honours_limit(request->route))
        return fail(error, STATUS_DENIED,
                    "this is about the whole server, and the key is limited to some repositories");
    struct buffer ids = buffer_with_limit(SIZE_MAX);
    enum status status = engine_read_only_repositories(services_of(request)->engine, &ids, error);
    request->within = arena_text(&request->arena, bytes_of_text(buffer_text(&ids)));
    buffer_free(&ids);
    return status;
}

enum status guard_key(struct request *request, const char *key, struct error *error)
{
    const struct services *services = services_of(request);
    const struct settings *settings = services->runtime->settings;
    request->is_read_only =
        settings->read_only_api_key &&
        secrets_equal(bytes_of_text(key), bytes_of_text(settings->read_only_api_key));
    if (!request->is_read_only && !engine_is_management_key(services->engine, key))
        return fail(error, STATUS_UNAUTHENTICATED, "X-Api-Key is not the management key");
    request->is_authenticated = true;
    if (!request->is_read_only)
        return STATUS_OK;

    if (!request->route->method || strcmp(request->route->method, "GET") != 0)
        return fail(error, STATUS_DENIED, "this key is read-only");
    return settings->read_only_api_key_repositories ? limit_to_repositories(request, error)
                                                    : STATUS_OK;
}

enum status guard_management_key(struct request *request, struct error *error)
{
    const char *key = request_header(request, "X-Api-Key");
    if (!key)
        return fail(error, STATUS_UNAUTHENTICATED, "the management key is missing from X-Api-Key");
    return guard_key(request, key, error);
}
