#include "http/router.h"
#include "support/fixture.h"

static const struct route item_routes[] = {
    {.method = "GET", .path = "/items", .name = "list"},
    {.method = "PUT", .path = "/items/*", .name = "put"},
};
static const struct route further_routes[] = {{.method = "GET", .path = "/*/size", .name = "size"}};
static const struct route any_route[] = {{.path = "/**", .name = "any"}};

static const struct route_table items = {
    .prefix = "/api", .served_anywhere = true, .routes = item_routes, .route_count = 2};
static const struct route_table further = {
    .prefix = "/api", .routes = further_routes, .route_count = 1};
static const struct route_table relay = {.prefix = "/relay", .routes = any_route, .route_count = 1};
static const struct route_table root = {.prefix = "", .routes = any_route, .route_count = 1};

static void a_request_finds_its_route_its_mount_and_its_parameter(void **state)
{
    (void)state;
    const struct route_table *const tables[] = {&items, &further, &relay, NULL};
    static const char *const cases[][3] = {
        {"GET", "/api/items", "list||"},       {"HEAD", "/api/items/", "list||"},
        {"PUT", "/api/items/7", "put||7"},     {"PUT", "/apiary/x/api/items/7/", "put|/apiary/x|7"},
        {"GET", "/api/box/size", "size||box"}, {"DELETE", "/relay/a/b", "any||"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct route_match match = router_match(tables, cases[index][0], cases[index][1]);
        assert_non_null(match.route);
        char space[64];
        struct buffer found = buffer_over(space, sizeof space);
        buffer_format(&found, "%s|%.*s|%.*s", match.route->name, (int)match.mount.size,
                      (const char *)match.mount.data, (int)match.parameter.size,
                      match.parameter.data ? (const char *)match.parameter.data : "");
        assert_string_equal(space, cases[index][2]);
    }
    assert_null(router_match(tables, "GET", "/below/relay/a").table);
    assert_null(router_match(tables, "GET", "").table);
}

static void what_a_prefix_does_not_serve_never_falls_to_another(void **state)
{
    (void)state;
    const struct route_table *const tables[] = {&items, &root, NULL};
    static const char *const paths[] = {"/api", "/api/item", "/api/items//", "/api/items/7/8"};
    for (size_t index = 0; index < COUNT_OF(paths); index++) {
        struct route_match match = router_match(tables, "PUT", paths[index]);
        assert_ptr_equal(match.table, &items);
        assert_null(match.route);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_finds_its_route_its_mount_and_its_parameter),
        cmocka_unit_test(what_a_prefix_does_not_serve_never_falls_to_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
