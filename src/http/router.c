#include "http/router.h"

/* Where the table's prefix stands in the path, as whole segments; or NULL. */
static const char *find_prefix(const struct route_table *table, const char *path)
{
    size_t length = strlen(table->prefix);
    for (const char *start = path; start; start = strchr(start + 1, '/')) {
        if (strncmp(start, table->prefix, length) == 0 && (!start[length] || start[length] == '/'))
            return start;
        if (!table->served_anywhere || !*start)
            break;
    }
    return NULL;
}

static bool path_fits(const char *pattern, const char *path, struct bytes *parameter)
{
    for (; *pattern; pattern++) {
        if (*pattern != '*') {
            if (*pattern != *path++)
                return false;
        } else if (pattern[1] == '*') {
            return true;
        } else {
            *parameter = (struct bytes){path, strcspn(path, "/")};
            if (parameter->size == 0)
                return false;
            path += parameter->size;
        }
    }
    return !*path || strcmp(path, "/") == 0;
}

static bool method_fits(const char *wanted, const char *method)
{
    return !wanted || strcmp(wanted, method) == 0 ||
           (strcmp(wanted, "GET") == 0 && strcmp(method, "HEAD") == 0);
}

static bool find_route(const struct route_table *table, const char *method, const char *rest,
                       struct route_match *match)
{
    for (size_t index = 0; index < table->route_count; index++) {
        const struct route *route = &table->routes[index];
        struct bytes parameter = {0};
        if (method_fits(route->method, method) && path_fits(route->path, rest, &parameter)) {
            *match = (struct route_match){table, route, match->mount, parameter};
            return true;
        }
    }
    return false;
}

struct route_match router_match(const struct route_table *const *tables, const char *method,
                                const char *path)
{
    const char *start = NULL;
    while (*tables && !(start = find_prefix(*tables, path)))
        tables++;
    if (!start)
        return (struct route_match){0};

    const char *prefix = (*tables)->prefix;
    const char *rest = start + strlen(prefix);
    struct route_match match = {.table = *tables, .mount = {path, start - path}};
    for (; *tables; tables++)
        if (strcmp((*tables)->prefix, prefix) == 0 && find_route(*tables, method, rest, &match))
            break;
    return match;
}
