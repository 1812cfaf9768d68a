/* What a management call accepts is sound and within its bounds, and no pair of its query was
 * passed over. The input's first line is the decoded query, and the rest is the body. */
#include "api/management/parameters.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    MOST_SCOPES = 3,
    LARGEST_LIMIT = 100,
};

struct call {
    const char *key;
    struct text_list scopes;
    int64_t limit;
    bool all;
    int sort;
};

static void check_text(const char *text)
{
    REQUIRE(*text && strlen(text) <= KEY_MAX_BYTES && text_is_valid(bytes_of_text(text)));
}

static void check_call(const struct call *call)
{
    check_text(call->key);
    REQUIRE(call->scopes.count <= MOST_SCOPES);
    for (size_t index = 0; index < call->scopes.count; index++)
        check_text(call->scopes.items[index]);
    REQUIRE(call->limit >= 1 && call->limit <= LARGEST_LIMIT);
    REQUIRE(call->sort == 0 || call->sort == 1);
}

static void take_query(struct parameter_reading *reading, const struct call *call, char *query)
{
    while (query) {
        char *value = strsep(&query, "&");
        const char *name = strsep(&value, "=");
        uint64_t given = reading->given;
        size_t scope_count = call->scopes.count;
        parameters_take_pair(reading, name, value ? value : "");
        if (reading->status == STATUS_OK && *name)
            REQUIRE(reading->given != given || call->scopes.count > scope_count);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const sorts[] = {"newest", "oldest", NULL};
    struct call call = {.limit = 1};
    const struct parameter parameters[] = {
        {"key", .text = &call.key, .is_required = true},
        {"scopes", .list = &call.scopes, .most = MOST_SCOPES},
        {"limit", .number = &call.limit, .least = 1, .most = LARGEST_LIMIT},
        {"all", .flag = &call.all},
        {"sort", .choice = &call.sort, .choices = sorts},
    };
    struct arena arena = {0};
    struct error error;
    struct parameter_reading reading = {
        .parameters = parameters, .count = COUNT_OF(parameters), .arena = &arena, .error = &error};

    const uint8_t *line_end = memchr(data, '\n', size);
    size_t query_size = line_end ? (size_t)(line_end - data) : size;
    size_t body_start = line_end ? query_size + 1 : size;
    take_query(&reading, &call, arena_text(&arena, (struct bytes){data, query_size}));
    enum status status =
        parameters_finish(&reading, (struct bytes){data + body_start, size - body_start});

    if (status == STATUS_OK)
        check_call(&call);
    else
        REQUIRE(status == STATUS_INVALID && text_is_valid(bytes_of_text(error.message)));
    arena_clear(&arena);
    return 0;
}
