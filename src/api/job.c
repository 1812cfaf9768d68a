/* What a job may ask about itself: its report, and a token that is good for the cache alone. */
#include "api/management/management.h"
#include "engine/diagnosis.h"
#include "engine/job_report.h"

static json_t *misses_json(const struct job_report *report, const char *tool)
{
    const struct job_miss *miss = (const struct job_miss *)report->misses.data;
    json_t *misses = json_array();
    for (size_t left = report->misses.size / sizeof *miss; left > 0; left--, miss++) {
        if (strcmp(miss->tool.name, tool) != 0)
            continue;
        // clang-format off
        json_array_append_new(misses, json_pack("{s:s, s:I, s:s, s:s, s:o}",
            "key", miss->key,
            "at", (json_int_t)miss->asked_at,
            "outcome", outcome_name(miss->outcome),
            "summary", miss->summary,
            "advice", json_unless_empty(outcome_advice(miss->outcome, miss->removal))));
        // clang-format on
    }
    return misses;
}

static json_t *report_json(const struct job_report *report)
{
    const struct job_totals *totals = (const struct job_totals *)report->totals.data;
    json_t *tools = json_array();
    for (size_t left = report->totals.size / sizeof *totals; left > 0; left--, totals++) {
        // clang-format off
        json_array_append_new(tools, json_pack("{s:s, s:I, s:I, s:I, s:I, s:I, s:o}",
            "tool", totals->tool.name,
            "hits", (json_int_t)totals->hits,
            "hitBytes", (json_int_t)totals->hit_bytes,
            "misses", (json_int_t)totals->misses,
            "saves", (json_int_t)totals->saves,
            "savedBytes", (json_int_t)totals->saved_bytes,
            "firstMisses", misses_json(report, totals->tool.name)));
        // clang-format on
    }
    return json_pack("{s:o}", "tools", tools);
}

static enum status send_report(struct request *request, struct error *error)
{
    enum status status = parameters_read(request, NULL, 0, error);
    if (status != STATUS_OK)
        return status;
    struct job_report report;
    status = engine_job_report(services_of(request)->engine, request->job, &report, error);
    if (status == STATUS_OK) {
        status = reply_with_json(request, report_json(&report));
    } else {
        /* The database's own words may name its host, so only the log has them. */
        request_note(request, LOG_TEXT("cause", error->message));
        status = fail(error, STATUS_UNAVAILABLE, "the server's database failed");
    }
    job_report_free(&report);
    return status;
}

/* Call it after signing. If the signing secret was rotated since the guard ran, the new tokens
 * would outlast an own token that the rotation has cut short. */
static enum status check_token_is_unchanged(const struct request *request, struct error *error)
{
    const struct services *services = services_of(request);
    struct identity present;
    enum status status = auth_verify(services->auth, bearer_token(request),
                                     engine_token_epoch(services->engine), &present, error);
    if (status == STATUS_OK && present.job.expires_seconds != request->job->expires_seconds)
        status = fail(error, STATUS_CONFLICT, "the signing secret was rotated just now: try again");
    identity_release(&present);
    return status;
}

static enum status trade_token(struct request *request, struct error *error)
{
    const struct services *services = services_of(request);
    const char *label = "";
    const struct parameter parameter = {"repository", .text = &label};
    enum status status = parameters_read(request, &parameter, 1, error);
    if (status != STATUS_OK)
        return status;
    if (is_of_forge(request->job->repository))
        return fail(error, STATUS_DENIED,
                    "a traded token would outlast the job, so use ACTIONS_RUNTIME_TOKEN as it is");
    engine_label_repository(services->engine, request->job, label);

    struct job without_scopes = *request->job;
    without_scopes.scope_count = 0;
    buffer_append_text(&request->reply, "{\"token\":\"");
    status = auth_trade(services->auth, request->job, &request->reply, error);
    buffer_append_text(&request->reply, "\",\"reportToken\":\"");
    if (status == STATUS_OK)
        status = auth_trade(services->auth, &without_scopes, &request->reply, error);
    buffer_append_text(&request->reply, "\"}");
    if (status == STATUS_OK)
        status = check_token_is_unchanged(request, error);
    return status == STATUS_OK ? reply_as_json(request) : status;
}

static const struct route routes[] = {
    {"GET", "/report", "job report", send_report, NULL},
    {"POST", "/token", "job token", trade_token, NULL},
};

const struct route_table job_routes = {
    .prefix = "/job",
    .guard = guard_job,
    .refuse = refuse_in_management_form,
    .routes = routes,
    .route_count = COUNT_OF(routes),
};
