/* The management API's view of the journal: lookups, removals, repositories and activity. */
#include "api/management/reports.h"

#include "api/management/management.h"
#include "base/tools.h"

enum {
    USUAL_LIMIT = 50,
    LARGEST_LIMIT = 1000,
    DAY_HOURS = 24,
    WEEK_HOURS = 7 * DAY_HOURS,
};

int64_t minute_hours_ago(int64_t now, int64_t hours)
{
    return (now / HOUR_MS - hours) * HOUR_MS / MINUTE_MS;
}

json_t *texts_json(const char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t index = 0; index < count; index++)
        json_array_append_new(array, json_string(texts[index]));
    return array;
}

json_t *lookup_json(const struct recorded_lookup *lookup)
{
    const char *keys[LOOKUP_MAX_KEYS];
    const char *scopes[JOB_MAX_SCOPES];
    size_t key_count = list_unpack(&lookup->keys, keys, COUNT_OF(keys));
    size_t scope_count = list_unpack(&lookup->scopes, scopes, COUNT_OF(scopes));
    // clang-format off
    return json_pack("{s:I, s:s, s:s, s:s, s:s, s:o, s:s, s:o, s:s, s:o, s:o, s:o, s:o}",
                     "at", (json_int_t)lookup->asked_at,
                     "tool", tool_names[tool_of_version(lookup->version)],
                     "outcome", outcome_name(lookup->outcome),
                     "summary", lookup->summary,
                     "key", lookup->keys.bytes,
                     "restoreKeys", texts_json(keys + 1, key_count > 0 ? key_count - 1 : 0),
                     "version", lookup->version,
                     "scopes", texts_json(scopes, scope_count),
                     "repoId", lookup->repository,
                     "repository", json_unless_empty(lookup->repository_name),
                     "run", json_unless_empty(lookup->run),
                     "workflow", json_unless_empty(lookup->workflow),
                     "client", json_unless_empty(lookup->client));
    // clang-format on
}

static json_t *lookup_row(const void *row)
{
    return lookup_json(row);
}

static json_t *removal_row(const void *row)
{
    const struct recorded_removal *removal = row;
    // clang-format off
    return json_pack("{s:I, s:s, s:s, s:s, s:s, s:I, s:s, s:o}",
                     "at", (json_int_t)removal->removed_at,
                     "reason", outcome_name(outcome_of_removal(removal->reason)),
                     "key", removal->key,
                     "version", removal->version,
                     "scope", removal->scope,
                     "sizeBytes", (json_int_t)removal->size,
                     "repoId", removal->repository,
                     "repository", json_unless_empty(removal->repository_name));
    // clang-format on
}

static json_t *repository_row(const void *row)
{
    const struct repository *repository = row;
    const struct caller *caller = &repository->caller;
    // clang-format off
    return json_pack("{s:s, s:o, s:I, s:I, s:o, s:o, s:o, s:s?}",
                     "repoId", caller->id,
                     "repository", json_unless_empty(caller->name),
                     "entries", (json_int_t)repository->entries,
                     "sizeBytes", (json_int_t)repository->bytes,
                     "activity", with_totals(json_object(), repository->totals),
                     "seenAt", json_unless_zero(caller->seen_at),
                     "refusal", json_unless_empty(caller->refusal),
                     "allowWith", *caller->refusal ? caller->id : NULL);
    // clang-format on
}

static json_t *gzip_saver_row(const void *row)
{
    const struct gzip_saver *saver = row;
    // clang-format off
    return json_pack("{s:s, s:o, s:o, s:I, s:I}",
                     "repoId", saver->repository,
                     "repository", json_unless_empty(saver->repository_name),
                     "runner", json_unless_empty(saver->runner),
                     "entries", (json_int_t)saver->entries,
                     "savedAt", (json_int_t)saver->saved_at);
    // clang-format on
}

json_t *with_totals(json_t *object, const int64_t totals[TOTAL_COUNT])
{
    static const char *const names[TOTAL_COUNT] = {
        [TOTAL_HITS] = "hits",
        [TOTAL_MISSES] = "misses",
        [TOTAL_SAVES] = "saves",
        [TOTAL_UPLOADED_BYTES] = "uploadedBytes",
        [TOTAL_DOWNLOADED_BYTES] = "downloadedBytes",
    };
    for (enum total total = 0; total < TOTAL_COUNT; total++)
        json_object_set_new(object, names[total], json_integer(totals[total]));
    return object;
}

static json_t *period_row(const void *row)
{
    const struct period *period = row;
    return with_totals(json_pack("{s:I}", "start", (json_int_t)period->start), period->totals);
}

static const struct {
    json_t *(*describe)(const void *row);
    size_t size;
} kinds[] = {
    [REPORT_LOOKUPS] = {lookup_row, sizeof(struct recorded_lookup)},
    [REPORT_REMOVALS] = {removal_row, sizeof(struct recorded_removal)},
    [REPORT_REPOSITORIES] = {repository_row, sizeof(struct repository)},
    [REPORT_REFUSED] = {repository_row, sizeof(struct repository)},
    [REPORT_ACTIVITY] = {period_row, sizeof(struct period)},
    [REPORT_GZIP_SAVERS] = {gzip_saver_row, sizeof(struct gzip_saver)},
};

enum status report_json(struct engine *engine, const struct report_query *order, json_t **items,
                        struct error *error)
{
    struct buffer rows = buffer_with_limit(SIZE_MAX);
    enum status status = engine_report(engine, order, &rows, error);
    *items = status == STATUS_OK ? json_array() : NULL;
    for (size_t offset = 0; *items && offset < rows.size; offset += kinds[order->kind].size)
        json_array_append_new(*items, kinds[order->kind].describe(rows.data + offset));
    buffer_free(&rows);
    return status;
}

/* Row by row: a month of minutes as one tree would be ten times the size of its text. */
static enum status reply_with_report(struct request *request, struct report_query *order,
                                     struct error *error)
{
    order->within = request->within;
    struct buffer rows = buffer_with_limit(SIZE_MAX);
    search_begin(request);
    enum status status = engine_report(services_of(request)->engine, order, &rows, error);
    buffer_append_text(&request->reply, "{\"items\":[");
    for (size_t offset = 0; offset < rows.size; offset += kinds[order->kind].size) {
        buffer_append_text(&request->reply, offset > 0 ? "," : "");
        reply_append_json(request, kinds[order->kind].describe(rows.data + offset));
    }
    buffer_append_text(&request->reply, "]}");
    buffer_free(&rows);
    search_end(request);
    return status == STATUS_OK ? reply_as_json(request) : status;
}

// clang-format off
#define COMMON_PARAMETERS(order) \
    {"limit", .number = &(order).limit, .least = 1, .most = LARGEST_LIMIT}, \
    {"repository", .text = &(order).repository}
#define HOURS_PARAMETER(hours) \
    {"hours", .number = &(hours), .least = 1, .most = MINUTES_KEPT_DAYS * DAY_MS / HOUR_MS}
// clang-format on

static enum status list_lookups(struct request *request, struct error *error)
{
    const int any_miss = OUTCOME_COUNT;
    const char *names[OUTCOME_COUNT + 2] = {[OUTCOME_COUNT] = "miss"};
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        names[outcome] = outcome_name(outcome);

    const char *tools[TOOL_COUNT + 2] = {[TOOL_COUNT] = "any"};
    memcpy(tools, tool_names, TOOL_COUNT * sizeof *tools);

    struct report_query order = {.kind = REPORT_LOOKUPS, .limit = USUAL_LIMIT};
    int choice = -1;
    const struct parameter parameters[] = {
        COMMON_PARAMETERS(order),
        {"key", .text = &order.key},
        {"run", .text = &order.run},
        {"offset", .number = &order.skipped},
        {"tool", .text = &order.tool, .choices = tools},
        {"outcome", .choice = &choice, .choices = names},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    /* Build tools' lookups would fill the page. */
    if (!order.tool && !order.key)
        order.tool = tool_names[TOOL_ACTIONS];
    else if (order.tool && strcmp(order.tool, tools[TOOL_COUNT]) == 0)
        order.tool = NULL;
    if (choice == any_miss)
        order.outcomes = OUTCOME_BIT(OUTCOME_COUNT) - 1 - OUTCOME_BIT(OUTCOME_HIT);
    else if (choice >= 0)
        order.outcomes = OUTCOME_BIT(choice);
    return status == STATUS_OK ? reply_with_report(request, &order, error) : status;
}

static enum status list_removals(struct request *request, struct error *error)
{
    struct report_query order = {.kind = REPORT_REMOVALS, .limit = USUAL_LIMIT};
    const struct parameter parameters[] = {COMMON_PARAMETERS(order), {"key", .text = &order.key}};
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    return status == STATUS_OK ? reply_with_report(request, &order, error) : status;
}

static enum status list_repositories(struct request *request, struct error *error)
{
    struct report_query order = {.limit = USUAL_LIMIT};
    bool refused = false;
    int64_t hours = DAY_HOURS;
    const struct parameter parameters[] = {
        COMMON_PARAMETERS(order),
        HOURS_PARAMETER(hours),
        {"refused", .flag = &refused},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    order.kind = refused ? REPORT_REFUSED : REPORT_REPOSITORIES;
    order.since_minute = minute_hours_ago(clock_now(services_of(request)->runtime->clock), hours);
    return status == STATUS_OK ? reply_with_report(request, &order, error) : status;
}

static enum status list_activity(struct request *request, struct error *error)
{
    struct report_query order = {.kind = REPORT_ACTIVITY, .period_minutes = 60};
    int64_t hours = WEEK_HOURS;
    const struct parameter parameters[] = {
        HOURS_PARAMETER(hours),
        {"periodMinutes", .number = &order.period_minutes, .least = 1, .most = DAY_MS / MINUTE_MS},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    if (status != STATUS_OK)
        return status;
    order.since_minute = minute_hours_ago(clock_now(services_of(request)->runtime->clock), hours);
    return reply_with_report(request, &order, error);
}

static const struct route routes[] = {
    {"GET", "/lookups", "list lookups", list_lookups, NULL},
    {"GET", "/removals", "list removals", list_removals, NULL},
    {"GET", "/repositories", "list repositories", list_repositories, NULL},
    {"GET", "/activity", "list activity", list_activity, NULL},
};

const struct route_table report_routes = {MANAGEMENT_TABLE(routes), .quiet = true};
