/* The server at a glance. It answers with the database down too, and then says so. */
#include "api/management/management.h"
#include "api/management/reports.h"
#include "base/process.h"
#include "base/text.h"
#include "engine/background.h"
#include "engine/management.h"
#include "engine/names.h"
#include "engine/rules.h"

enum {
    REPOSITORIES_SHOWN = 10
};

/* `problem` is NULL for one that is up. */
static json_t *dependency_json(const char *driver, const struct error *problem)
{
    return json_pack("{s:s, s:b, s:s?}", "driver", driver, "up", !problem, "problem",
                     problem ? problem->message : NULL);
}

static json_t *dependencies_json(const struct services *services,
                                 const struct error *database_problem)
{
    const struct settings *settings = services->runtime->settings;
    struct task_state store = background_task_state(services->engine, TASK_CHECK_STORE);
    struct cache_statistics cache;
    engine_cache_statistics(services->engine, &cache);
    /* The store's check also fails when it cannot ask the database about other replicas. */
    bool store_is_up =
        !store.is_failing ||
        (database_problem && metric_value(services->runtime->metrics, METRIC_STORE_UP));
    // clang-format off
    return json_pack("{s:o, s:o, s:o?}",
        "database", dependency_json(settings->db_driver, database_problem),
        "store", dependency_json(settings->storage_driver, store_is_up ? NULL : &store.problem),
        "valkey", cache.l2.is_enabled ? dependency_json("valkey", cache.l2.is_up ? NULL : &cache.l2.problem) : NULL);
    // clang-format on
}

static json_t *tasks_json(struct engine *engine)
{
    json_t *tasks = json_array();
    for (enum background_task task = 0; task < TASK_COUNT; task++) {
        struct task_state state = background_task_state(engine, task);
        // clang-format off
        json_array_append_new(tasks, json_pack("{s:s, s:o, s:s?}",
            "name", background_task_name(task),
            "succeededAt", json_unless_zero(state.succeeded_at),
            "problem", state.is_failing ? state.problem.message : NULL));
        // clang-format on
    }
    return tasks;
}

static json_t *name_problems_json(struct engine *engine)
{
    json_t *items = json_array();
    struct buffer rows = buffer_with_limit(SIZE_MAX);
    engine_name_problems(engine, &rows);
    const struct name_problem *problems = (const struct name_problem *)rows.data;
    for (size_t index = 0; index < rows.size / sizeof *problems; index++)
        json_array_append_new(items, json_pack("{s:s, s:s}", "entry", problems[index].pattern,
                                               "problem", problems[index].advice.message));
    buffer_free(&rows);
    return items;
}

static json_t *rules_json(const struct services *services)
{
    const char *file = services->runtime->settings->rules_file;
    if (!file)
        return json_null();
    struct rules_state state = engine_rules_state(services->engine);
    return json_pack("{s:o?, s:I, s:I, s:o}", "file", json_string(file), "loadedAt",
                     (json_int_t)state.loaded_at, "budgets", (json_int_t)state.budget_count,
                     "problem", json_unless_empty(state.problem.message));
}

static json_t *usage_json(const struct runtime *runtime, const struct totals *totals,
                          const struct entry_totals *dead)
{
    const struct metrics *metrics = runtime->metrics;
    int64_t capacity = metric_value(metrics, METRIC_CAPACITY_BYTES);
    // clang-format off
    return json_pack("{s:I, s:I, s:I, s:I, s:o, s:o, s:o, s:o?, s:I, s:I, s:I, s:I}",
        "entries", (json_int_t)totals->entries,
        "sizeBytes", (json_int_t)totals->bytes,
        "deadEntries", (json_int_t)dead->count,
        "deadBytes", (json_int_t)dead->bytes,
        "budgetBytes", json_unless_zero(metric_value(metrics, METRIC_BUDGET_BYTES)),
        "repositoryBudgetBytes", json_unless_zero(runtime->settings->cache_repository_max_size_bytes),
        "capacityBytes", json_unless_zero(capacity),
        "freeBytes", capacity ? json_integer(metric_value(metrics, METRIC_FREE_BYTES)) : NULL,
        "heldBytes", (json_int_t)totals->held_bytes,
        "uploads", (json_int_t)totals->uploads,
        "uploadBytes", (json_int_t)totals->upload_bytes,
        "leases", (json_int_t)totals->leases);
    // clang-format on
}

static enum status add_last_day(struct engine *engine, int64_t now, json_t *status_json,
                                struct error *error)
{
    const struct report_query order = {.kind = REPORT_ACTIVITY,
                                       .since_minute = minute_hours_ago(now, 24),
                                       .period_minutes = INT32_MAX};
    struct buffer rows = buffer_with_limit(sizeof(struct period));
    enum status status = engine_report(engine, &order, &rows, error);
    struct period day = rows.size > 0 ? *(struct period *)rows.data : (struct period){0};
    if (status == STATUS_OK)
        json_object_set_new(status_json, "lastDay", with_totals(json_object(), day.totals));
    buffer_free(&rows);
    return status;
}

static enum status add_report(struct engine *engine, struct report_query query, const char *name,
                              json_t *status_json, struct error *error)
{
    json_t *items = NULL;
    query.limit = REPOSITORIES_SHOWN;
    enum status status = report_json(engine, &query, &items, error);
    if (status == STATUS_OK)
        json_object_set_new(status_json, name, items);
    return status;
}

static enum status add_database_facts(const struct services *services, int64_t now,
                                      json_t *status_json, struct error *error)
{
    struct engine *engine = services->engine;
    struct totals totals;
    struct entry_totals dead;
    enum status status = engine_read_totals(engine, &totals, error);
    if (status == STATUS_OK)
        status = engine_total_dead(engine, &dead, error);
    if (status != STATUS_OK)
        return status;
    json_object_set_new(status_json, "usage", usage_json(services->runtime, &totals, &dead));
    status = add_last_day(engine, now, status_json, error);
    if (status == STATUS_OK)
        status = add_report(engine,
                            (struct report_query){.kind = REPORT_REPOSITORIES,
                                                  .since_minute = minute_hours_ago(now, 24)},
                            "largestRepositories", status_json, error);
    if (status == STATUS_OK)
        status = add_report(engine,
                            (struct report_query){.kind = REPORT_REFUSED,
                                                  .since_minute = minute_hours_ago(now, 24)},
                            "refusedRepositories", status_json, error);
    const struct report_query gzip_savers = {.kind = REPORT_GZIP_SAVERS,
                                             .since_minute = (now - DAY_MS) / MINUTE_MS};
    if (status == STATUS_OK)
        status = add_report(engine, gzip_savers, "gzipSavers", status_json, error);
    return status;
}

/* A member that is not named here is emptied, so a new one is hidden until someone adds it. */
static void hide_server_wide_members(json_t *status_json)
{
    static const char shown[] =
        " version now startedAt host port access recordsLookups dependencies ";
    const char *name = NULL;
    json_t *member = NULL;
    json_object_foreach (status_json, name, member)
        if (!word_set_has(shown, name))
            json_object_set_new(status_json, name,
                                json_is_array(member) ? json_array() : json_null());
    json_object_foreach (json_object_get(status_json, "dependencies"), name, member)
        json_object_set_new(member, "problem", json_null());
}

static enum status limit_status(struct request *request, int64_t now, json_t *status_json,
                                struct error *error)
{
    struct engine *engine = services_of(request)->engine;
    const struct report_query largest = {.kind = REPORT_REPOSITORIES,
                                         .within = request->within,
                                         .since_minute = minute_hours_ago(now, 24)};
    struct purge tally = {.filter.within = request->within, .is_dry_run = true};
    hide_server_wide_members(status_json);
    enum status status = engine_purge(engine, &tally, error);
    json_object_set_new(status_json, "usage",
                        json_pack("{s:I, s:I}", "entries", (json_int_t)tally.totals.count,
                                  "sizeBytes", (json_int_t)tally.totals.bytes));
    return status == STATUS_OK
               ? add_report(engine, largest, "largestRepositories", status_json, error)
               : status;
}

static const char *access_name(const struct request *request)
{
    if (request->within)
        return "limited";
    return request->is_read_only ? "read-only" : "full";
}

static json_t *tools_json(const struct metrics *metrics)
{
    json_t *items = json_array();
    for (enum tool tool = FIRST_BUILD_TOOL; tool < TOOL_COUNT; tool++) {
        const _Atomic int64_t *counts = metrics->tools[tool];
        if (counts[TOOL_HITS] + counts[TOOL_MISSES] + counts[TOOL_UPLOADED_BYTES] == 0)
            continue;
        // clang-format off
        json_array_append_new(items, json_pack("{s:s, s:I, s:I, s:I, s:I, s:I, s:I}",
            "tool", tool_names[tool],
            "hits", (json_int_t)counts[TOOL_HITS],
            "misses", (json_int_t)counts[TOOL_MISSES],
            "saves", (json_int_t)counts[TOOL_SAVES],
            "notKept", (json_int_t)counts[TOOL_UNKEPT],
            "uploadedBytes", (json_int_t)counts[TOOL_UPLOADED_BYTES],
            "downloadedBytes", (json_int_t)counts[TOOL_DOWNLOADED_BYTES]));
        // clang-format on
    }
    return items;
}

static enum status report_status(struct request *request, struct error *error)
{
    enum status status = parameters_read(request, NULL, 0, error);
    if (status != STATUS_OK)
        return status;

    const struct services *services = services_of(request);
    const struct settings *settings = services->runtime->settings;
    int64_t now = clock_now(services->runtime->clock);
    // clang-format off
    json_t *status_json = json_pack("{s:s, s:I, s:I, s:s, s:I, s:o, s:s?, s:b, s:n, s:n, s:[], s:[], s:[]}",
        "version", PRODUCT_VERSION,
        "now", (json_int_t)now,
        "startedAt", (json_int_t)process_usage().started_at * SECOND_MS,
        "host", settings->host,
        "port", (json_int_t)settings->port,
        "managementPort", json_unless_zero(settings->management_port),
        "baseUrl", settings->api_base_url,
        "recordsLookups", settings->record_lookups,
        "usage", "lastDay", "largestRepositories", "refusedRepositories", "gzipSavers");
    // clang-format on
    bool database_is_up = add_database_facts(services, now, status_json, error) == STATUS_OK;
    json_object_set_new(status_json, "dependencies",
                        dependencies_json(services, database_is_up ? NULL : error));
    json_object_set_new(status_json, "jobs", tasks_json(services->engine));
    json_object_set_new(status_json, "rules", rules_json(services));
    json_object_set_new(status_json, "unresolvedNames", name_problems_json(services->engine));
    json_object_set_new(status_json, "tools", tools_json(services->runtime->metrics));
    json_object_set_new(status_json, "access", json_string(access_name(request)));
    if (request->within && limit_status(request, now, status_json, error) != STATUS_OK) {
        json_decref(status_json);
        return STATUS_UNAVAILABLE;
    }
    return reply_with_json(request, status_json);
}

static const struct route routes[] = {
    {"GET", "/status", "status", report_status, NULL},
};

const struct route_table status_routes = {MANAGEMENT_TABLE(routes), .quiet = true};
