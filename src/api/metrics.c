/* /metrics, in Prometheus's text format. It needs no key, so it names no repository and no cache
 * key, and it asks nothing of the database or the store. */
#include "api/refusals.h"
#include "api/routes.h"
#include "base/process.h"
#include "base/text.h"
#include "engine/background.h"

#include <inttypes.h>

static const struct {
    const char *type;
    const char *name;
    const char *labels;
    const char *help;
} series[METRIC_COUNT] = {
#define METRIC_ROW(identifier, type, name, labels, help) {#type, name, labels, help},
    METRICS(METRIC_ROW)
#undef METRIC_ROW
};

static void describe(struct buffer *text, const char *name, const char *type, const char *help)
{
    buffer_format(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void append_sample(struct buffer *text, const char *name, const char *suffix,
                          const char *labels, double value)
{
    buffer_format(text, *labels ? "%s%s{%s} %.16g\n" : "%s%s%s %.16g\n", name, suffix, labels,
                  value);
}

static void append_series(struct buffer *text, const struct runtime *runtime)
{
    const struct settings *settings = runtime->settings;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const char *name = series[metric].name;
        if (metric == 0 || strcmp(name, series[metric - 1].name) != 0)
            describe(text, name, series[metric].type, series[metric].help);
        /* A Valkey that is not in use is not down. */
        if (metric != METRIC_L2_UP || (settings->valkey_url && settings->l2_enabled))
            append_sample(text, name, "", series[metric].labels,
                          (double)metric_value(runtime->metrics, metric));
    }
}

static void append_tools(struct buffer *text, const struct metrics *metrics)
{
    /* A row with help starts a family, and the rows below it belong to that. */
    static const struct {
        const char *name;
        const char *label;
        const char *help;
    } rows[TOOL_METRIC_COUNT] = {
        // clang-format off
        [TOOL_HITS] = {"cache_tool_gets_total", "result=\"hit\"", "Gets by build tools, by result."},
        [TOOL_MISSES] = {"cache_tool_gets_total", "result=\"miss\"", NULL},
        [TOOL_SAVES] = {"cache_tool_puts_total", "result=\"saved\"", "Puts by build tools, by result."},
        [TOOL_DUPLICATES] = {"cache_tool_puts_total", "result=\"duplicate\"", NULL},
        [TOOL_UNKEPT] = {"cache_tool_puts_total", "result=\"not_kept\"", NULL},
        [TOOL_UPLOADED_BYTES] = {"cache_tool_bytes_total", "direction=\"upload\"", "Bytes that build tools put and got."},
        [TOOL_DOWNLOADED_BYTES] = {"cache_tool_bytes_total", "direction=\"download\"", NULL},
        // clang-format on
    };
    for (enum tool_metric metric = 0; metric < TOOL_METRIC_COUNT; metric++) {
        if (rows[metric].help)
            describe(text, rows[metric].name, "counter", rows[metric].help);
        for (enum tool tool = FIRST_BUILD_TOOL; tool < TOOL_COUNT; tool++)
            buffer_format(text, "%s{tool=\"%s\",%s} %" PRId64 "\n", rows[metric].name,
                          tool_names[tool], rows[metric].label, metrics->tools[tool][metric]);
    }
}

static void append_histogram(struct buffer *text, const char *name, const char *labels,
                             const struct histogram *histogram, const struct histogram_scale *scale)
{
    int64_t count = 0;
    for (size_t bucket = 0; bucket <= HISTOGRAM_BOUNDS; bucket++) {
        char bound[32] = "+Inf";
        if (bucket < HISTOGRAM_BOUNDS)
            text_format(bound, sizeof bound, "%.9g",
                        (double)scale->bounds[bucket] / scale->units_per_second);
        count += histogram->counts[bucket];
        buffer_format(text, "%s_bucket{%s%sle=\"%s\"} %" PRId64 "\n", name, labels,
                      *labels ? "," : "", bound, count);
    }
    append_sample(text, name, "_sum", labels, (double)histogram->sum / scale->units_per_second);
    append_sample(text, name, "_count", labels, (double)count);
}

static void append_histograms(struct buffer *text, const struct metrics *metrics)
{
    static const char durations[] = "cache_request_duration_seconds";
    static const char ages[] = "cache_eviction_age_seconds";

    describe(text, durations, "histogram",
             "Time from a request's headers to the end of its reply.");
    for (size_t place = 0; place < FAMILY_MAX_HISTOGRAMS; place++) {
        const char *route = metrics->request_durations.names[place];
        char labels[128];
        if (route && text_format(labels, sizeof labels, "route=\"%s\"", route))
            append_histogram(text, durations, labels, &metrics->request_durations.histograms[place],
                             &request_scale);
    }
    describe(text, ages, "histogram", "How long evicted entries had gone unused.");
    append_histogram(text, ages, "", &metrics->eviction_ages, &age_scale);
}

/* The label is not `task`, which Prometheus keeps for itself. */
static void append_tasks(struct buffer *text, struct engine *engine)
{
    static const char succeeded[] = "cache_job_last_success_timestamp_seconds";
    static const char failing[] = "cache_job_failing";

    describe(text, succeeded, "gauge", "When a step of a background job last succeeded, or 0.");
    for (enum background_task task = 0; task < TASK_COUNT; task++)
        buffer_format(text, "%s{name=\"%s\"} %" PRId64 "\n", succeeded, background_task_name(task),
                      background_task_state(engine, task).succeeded_at / SECOND_MS);
    describe(text, failing, "gauge", "1 if the last step of a background job failed.");
    for (enum background_task task = 0; task < TASK_COUNT; task++)
        buffer_format(text, "%s{name=\"%s\"} %d\n", failing, background_task_name(task),
                      background_task_state(engine, task).is_failing);
}

static void append_process(struct buffer *text)
{
    const struct process_usage usage = process_usage();
    const struct {
        const char *name;
        const char *type;
        const char *labels;
        const char *help;
        double value;
    } rows[] = {
        // clang-format off
        {"cache_build_info", "gauge", "version=\"" PRODUCT_VERSION "\"", "The release that is running.", 1},
        {"process_cpu_seconds_total", "counter", "", "Processor time, user and system.", usage.cpu_seconds},
        {"process_start_time_seconds", "gauge", "", "When the process started.", (double)usage.started_at},
        {"process_resident_memory_bytes", "gauge", "", "Resident memory.", (double)usage.resident_bytes},
        {"process_virtual_memory_bytes", "gauge", "", "Virtual memory.", (double)usage.virtual_bytes},
        {"process_threads", "gauge", "", "Threads. Each connection has one.", (double)usage.threads},
        {"process_open_fds", "gauge", "", "Open descriptors.", (double)usage.open_descriptors},
        {"process_max_fds", "gauge", "", "The limit on open descriptors.", (double)usage.max_descriptors},
        // clang-format on
    };
    for (size_t index = 0; index < COUNT_OF(rows); index++) {
        describe(text, rows[index].name, rows[index].type, rows[index].help);
        append_sample(text, rows[index].name, "", rows[index].labels, rows[index].value);
    }
}

static enum status scrape(struct request *request, struct error *error)
{
    (void)error;
    const struct services *services = services_of(request);
    append_series(&request->reply, services->runtime);
    append_tools(&request->reply, services->runtime->metrics);
    append_histograms(&request->reply, services->runtime->metrics);
    append_tasks(&request->reply, services->engine);
    append_process(&request->reply);
    reply_with(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
    return STATUS_OK;
}

static const struct route routes[] = {
    {"GET", "/metrics", "metrics", scrape, NULL},
};

const struct route_table metrics_routes = {
    .prefix = "",
    .quiet = true,
    .refuse = refuse_in_management_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
