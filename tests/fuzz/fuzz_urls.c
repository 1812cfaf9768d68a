/* The input's lines are a path and the headers that URLs are built from. Whatever they are, the
 * router stays within the path, and a base URL has no query, credentials or stray character.
 * Nor has a server's origin, which the whole input is also taken for. */
#include "api/base_url.h"
#include "cli/server_url.h"
#include "http/router.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct route routes[] = {{.path = "/item/*"}, {.path = "/rest/**"}};
static const struct route_table table = {
    .prefix = "/api", .served_anywhere = true, .routes = routes, .route_count = COUNT_OF(routes)};
static const struct route_table *const tables[] = {&table, NULL};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    char *rest = arena_text(&arena, (struct bytes){data, size});
    const char *path = strsep(&rest, "\n");
    struct route_match match = router_match(tables, "GET", path);
    REQUIRE(match.mount.size + match.parameter.size <= strlen(path));
    REQUIRE(!strchr(arena_text(&arena, match.parameter), '/'));

    struct arrival arrival = {.mount = arena_text(&arena, match.mount)};
    arrival.host = strsep(&rest, "\n");
    arrival.forwarded_proto = strsep(&rest, "\n");
    arrival.forwarded_host = strsep(&rest, "\n");
    arrival.forwarded_port = strsep(&rest, "\n");
    arrival.forwarded_prefix = strsep(&rest, "\n");

    struct buffer url = buffer_with_limit(4 * size + 16);
    struct error error;
    if (base_url_append(&arrival, &url, &error) == STATUS_OK)
        REQUIRE(!strpbrk(url.data, "?#@\"\\ \t\r") && url.data[url.size - 1] != '/');
    buffer_free(&url);

    struct buffer origin = buffer_with_limit(SERVER_URL_MAX_BYTES);
    const char *text = arena_text(&arena, (struct bytes){data, size});
    if (server_origin_parse("--from", text, &origin, &error) == STATUS_OK)
        REQUIRE(!strpbrk(strstr(origin.data, "://") + 3, "/?#@"));
    buffer_free(&origin);
    arena_clear(&arena);
    return 0;
}
