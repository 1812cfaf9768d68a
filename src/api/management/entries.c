/* The management API's Cache Entries. */
#include "api/management/management.h"
#include "base/text.h"
#include "base/tools.h"
#include "engine/management.h"

#include <inttypes.h>

enum {
    USUAL_PAGE = 20,
    LARGEST_PAGE = 100,
};

// clang-format off
#define FILTER_PARAMETERS(filter) \
    {"key", .text = &(filter).key}, \
    {"prefix", .text = &(filter).prefix}, \
    {"version", .text = &(filter).version}, \
    {"scope", .text = &(filter).scope_pattern}, \
    {"tool", .text = &(filter).tool, .choices = tool_names}, \
    {"run", .text = &(filter).run}, \
    {"repoId", .text = &(filter).repository}, \
    {"repository", .text = &(filter).repository_name}, \
    {"createdAfter", .number = &(filter).created_after, .least = 1}, \
    {"createdBefore", .number = &(filter).created_before, .least = 1}, \
    {"usedBefore", .number = &(filter).used_before, .least = 1}, \
    {"maxId", .number = &(filter).greatest_id, .least = 1}
// clang-format on

static const char *const order_names[ORDER_COUNT + 1] = {
    [ORDER_NEWEST] = "newest",
    [ORDER_OLDEST] = "oldest",
    [ORDER_LARGEST] = "largest",
    [ORDER_SMALLEST] = "smallest",
    [ORDER_MOST_HIT] = "most-hit",
    [ORDER_MOST_RECENT] = "most-recent",
    [ORDER_LEAST_RECENT] = "least-recent",
    [ORDER_NEXT_EVICTED] = "next-evicted",
};

static json_t *entry_json(const struct entry *entry)
{
    char location[HEX_TEXT_BYTES(sizeof entry->location)];
    hex_encode(BYTES_OF(entry->location), location);
    // clang-format off
    return json_pack("{s:o, s:s, s:s, s:s, s:s, s:s, s:s, s:I, s:I, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:b, s:b, s:o, s:o}",
                     "id", json_sprintf("%" PRId64, entry->id),
                     "key", entry->key,
                     "version", entry->version,
                     "tool", tool_names[tool_of_version(entry->version)],
                     "scope", entry->scope,
                     "repoId", entry->repository,
                     "locationId", location,
                     "updatedAt", (json_int_t)entry->created_at,
                     "sizeBytes", (json_int_t)entry->size,
                     "hits", (json_int_t)entry->hits,
                     "accessedAt", json_unless_zero(entry->accessed_at),
                     "repository", json_unless_empty(entry->repository_name),
                     "run", json_unless_empty(entry->run),
                     "workflow", json_unless_empty(entry->workflow),
                     "actor", json_unless_empty(entry->actor),
                     "client", json_unless_empty(entry->client),
                     "runner", json_unless_empty(entry->runner),
                     "gzip", entry->is_gzip,
                     "dead", entry->is_dead,
                     "onOtherRef", entry->is_on_other_ref,
                     "ownerId", json_unless_empty(entry->owner),
                     "toolHeaders", json_unless_empty(entry->tool_headers));
    // clang-format on
}

static enum status list_entries(struct request *request, struct error *error)
{
    struct entry_page page = {
        .filter.within = request->within, .capacity = USUAL_PAGE, .wants_total = true};
    int64_t number = 1;
    int order = ORDER_NEWEST;
    const struct parameter parameters[] = {
        FILTER_PARAMETERS(page.filter),
        {"minId", .number = &page.filter.least_id, .least = 1},
        {"sort", .choice = &order, .choices = order_names},
        {"itemsPerPage", .number = &page.capacity, .least = 1, .most = LARGEST_PAGE},
        {"page", .number = &number, .least = 1, .most = INT32_MAX},
        {"countLimit", .number = &page.count_limit, .least = 1},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    if (status != STATUS_OK)
        return status;

    if (order == ORDER_NEXT_EVICTED && request->within)
        return fail(
            error, STATUS_DENIED,
            "this order is the whole server's, and the key is limited to some repositories");
    page.order = order;
    page.skipped = (number - 1) * page.capacity;
    struct entry_list list = {
        .entries = arena_allocate(&request->arena, page.capacity * sizeof *list.entries)};
    search_begin(request);
    status = engine_list_entries(services_of(request)->engine, &page, &list, error);
    search_end(request);
    if (status != STATUS_OK)
        return status;

    json_t *items = json_array();
    for (size_t index = 0; index < list.count; index++)
        json_array_append_new(items, entry_json(&list.entries[index]));
    return reply_with_json(
        request, json_pack("{s:I, s:o}", "total", (json_int_t)list.total, "items", items));
}

static const char *match_type(const struct search *search, size_t key_index, const char *key)
{
    bool is_exact = strcmp(search->keys[key_index], key) == 0;
    if (key_index == 0)
        return is_exact ? "exact-primary" : "prefixed-primary";
    return is_exact ? "exact-restore" : "prefixed-restore";
}

static enum status match_entry(struct request *request, struct error *error)
{
    struct search search = {0};
    struct text_list keys = {.count = 1};
    struct text_list scopes = {.count = 0};
    const struct parameter parameters[] = {
        {"primaryKey", .text = &keys.items[0], .is_required = true},
        {"restoreKeys", .list = &keys},
        {"scopes", .list = &scopes, .most = JOB_MAX_SCOPES, .is_required = true},
        {"repoId", .text = &search.repository, .is_required = true},
        {"version", .text = &search.version, .is_required = true},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    if (status != STATUS_OK)
        return status;

    if (!word_set_has(request->within, search.repository))
        return reply_with_json(request, json_null());
    search.keys = keys.items;
    search.key_count = keys.count;
    search.scopes = scopes.items;
    search.scope_count = scopes.count;
    struct entry entry;
    size_t key_index = 0;
    status = engine_match_entry(services_of(request)->engine, &search, &entry, &key_index, error);
    if (status != STATUS_OK)
        return status == STATUS_ABSENT ? reply_with_json(request, json_null()) : status;
    return reply_with_json(request, json_pack("{s:o, s:s}", "match", entry_json(&entry), "type",
                                              match_type(&search, key_index, entry.key)));
}

/* 0, which no entry has, if the path does not hold an id. */
static int64_t id_in_path(const struct request *request)
{
    int64_t id = 0;
    return parse_count(request->parameter, &id) ? id : 0;
}

static enum status get_entry(struct request *request, struct error *error)
{
    struct entry entry;
    enum status status = parameters_read(request, NULL, 0, error);
    if (status == STATUS_OK)
        status =
            engine_find_entry(services_of(request)->engine, id_in_path(request), &entry, error);
    if (status == STATUS_OK && !word_set_has(request->within, entry.repository))
        return fail(error, STATUS_ABSENT, "there is no such Cache Entry");
    return status == STATUS_OK ? reply_with_json(request, entry_json(&entry)) : status;
}

static enum status report_purge(struct request *request, const struct purge *purge)
{
    request_note(request,
                 LOG_NUMBER(purge->is_dry_run ? "would_delete" : "deleted", purge->totals.count));
    // clang-format off
    return reply_with_json(request, json_pack("{s:I, s:I, s:b, s:b, s:o}",
                                              "entries", (json_int_t)purge->totals.count,
                                              "bytes", (json_int_t)purge->totals.bytes,
                                              "dryRun", purge->is_dry_run,
                                              "more", purge->more,
                                              "maxId", json_unless_zero(purge->greatest_id)));
    // clang-format on
}

static enum status delete_entry(struct request *request, struct error *error)
{
    int64_t id = id_in_path(request);
    struct purge purge = {.filter = {.least_id = id, .greatest_id = id}};
    const struct parameter dry_run = {"dryRun", .flag = &purge.is_dry_run};
    enum status status = parameters_read(request, &dry_run, 1, error);
    if (status == STATUS_OK && id > 0)
        status = engine_purge(services_of(request)->engine, &purge, error);
    return status == STATUS_OK ? report_purge(request, &purge) : status;
}

/* maxId only bounds a purge, and chooses nothing. */
static bool chooses_entries(const struct entry_filter *filter)
{
    return filter->key || filter->prefix || filter->version || filter->tool ||
           filter->scope_pattern || filter->run || filter->repository || filter->repository_name ||
           filter->created_after || filter->created_before || filter->used_before;
}

static enum status delete_entries(struct request *request, struct error *error)
{
    struct purge purge = {0};
    bool all = false;
    const struct parameter parameters[] = {
        FILTER_PARAMETERS(purge.filter),
        {"all", .flag = &all},
        {"dryRun", .flag = &purge.is_dry_run},
        {"limit", .number = &purge.limit, .least = 1},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    if (status != STATUS_OK)
        return status;
    if (!all && !chooses_entries(&purge.filter))
        return fail(error, STATUS_INVALID, "give a filter, or all=true to delete every entry");
    search_begin(request);
    status = engine_purge(services_of(request)->engine, &purge, error);
    search_end(request);
    return status == STATUS_OK ? report_purge(request, &purge) : status;
}

static const struct route routes[] = {
    {"GET", "/cache-entries", "list entries", list_entries, NULL},
    {"DELETE", "/cache-entries", "delete entries", delete_entries, NULL},
    {"GET", "/cache-entries/match", "match entry", match_entry, NULL},
    {"GET", "/cache-entries/*", "get entry", get_entry, NULL},
    {"DELETE", "/cache-entries/*", "delete entry", delete_entry, NULL},
};

const struct route_table entry_routes = {MANAGEMENT_TABLE(routes)};
