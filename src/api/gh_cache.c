/* The cache routes of GitHub's REST API, as `gh cache` and Octokit call them.
 *
 * find_reach narrows a filter to what the caller may reach, and the handlers only add to it. */
#include "api/base_url.h"
#include "api/management/management.h"
#include "base/text.h"
#include "engine/explain.h"
#include "engine/management.h"

#include <inttypes.h>
#include <strings.h>

/* In place of OWNER, it says that REPO is an id. No owner at GitHub has this name. */
#define BY_ID "_/"

enum {
    USUAL_PAGE = 30,
    LARGEST_PAGE = 100,
};

/* gh sends "token", and Octokit either that or "Bearer". */
static const char *credential_of(const struct request *request)
{
    const char *token = credentials_in(request, "token ");
    return *token ? token : bearer_token(request);
}

static enum status guard_token(struct request *request, struct error *error)
{
    return guard_job_token(request, credential_of(request), error);
}

static enum status guard_token_or_key(struct request *request, struct error *error)
{
    enum status status = guard_key(request, credential_of(request), error);
    return status == STATUS_UNAUTHENTICATED ? guard_token(request, error) : status;
}

/* "OWNER/REPO" */
static const char *name_in_path(struct request *request)
{
    const char *name = request->path + strlen(request->mount) + strlen("/repos/");
    const char *end = strchr(strchr(name, '/') + 1, '/');
    return arena_text(&request->arena, (struct bytes){name, end - name});
}

/* Leaves `found` zeroed if no such repository has called. */
static enum status find_repository(struct request *request, const char *called,
                                   struct caller *found, struct error *error)
{
    const struct report_query query = {.kind = REPORT_REPOSITORIES,
                                       .limit = 1,
                                       .since_minute = WITHOUT_TOTALS,
                                       .repository = called,
                                       .within = request->within};
    struct buffer rows = buffer_with_limit(SIZE_MAX);
    enum status status = engine_report(services_of(request)->engine, &query, &rows, error);
    *found = rows.size > 0 ? ((struct repository *)rows.data)->caller : (struct caller){0};
    buffer_free(&rows);
    return status;
}

static enum status reach_of_key(struct request *request, const char *name,
                                struct entry_filter *filter, struct error *error)
{
    struct caller found;
    const char *id = text_after(name, BY_ID);
    filter->repository_name = id ? id : name;
    filter->within = request->within;
    enum status status = find_repository(request, filter->repository_name, &found, error);
    if (status == STATUS_OK && !*found.id)
        return fail(error, STATUS_ABSENT,
                    "no repository is known here as %.200s. One whose name the server has not "
                    "learnt is " BY_ID "ID",
                    name);
    return status;
}

/* "OWNER/REPO", or NULL if it is not known. A runner's label is marked, so it is no such name. */
static const char *name_of_repository(const struct job *job, const struct caller *recorded)
{
    if (is_of_forge(job->repository))
        return strchr(job->repository, ':') + 1;
    if (is_repository_name(job->repository_name))
        return job->repository_name;
    return is_repository_name(recorded->name) ? recorded->name : NULL;
}

/* The token decides the repository, and most have no name. But where the name is known, a job that
 * meant another repository must not delete from its own. */
static enum status check_job_names_itself(struct request *request, const char *name,
                                          struct error *error)
{
    const struct job *job = request->job;
    struct caller found;
    enum status status = find_repository(request, job->repository, &found, error);
    const char *own = name_of_repository(job, &found);
    const char *id = text_after(name, BY_ID);
    bool is_own = id ? strcmp(id, job->repository) == 0 : !own || strcasecmp(own, name) == 0;
    if (status != STATUS_OK || is_own)
        return status;
    if (own && strchr(job->repository, '/'))
        return fail(error, STATUS_DENIED, "this token is for %s, and not for %.200s", own, name);
    return fail(error, STATUS_DENIED, "this token is not for %.200s. Its repository is " BY_ID "%s",
                name, job->repository);
}

static const char *scopes_of_job(struct request *request, bool writable)
{
    struct buffer scopes = buffer_with_limit(SIZE_MAX);
    for (size_t index = 0; index < request->job->scope_count; index++) {
        const struct scope *scope = &request->job->scopes[index];
        if (writable ? scope->writable : scope->readable)
            word_set_add(&scopes, scope->name);
    }
    const char *copy = arena_text(&request->arena, bytes_of_text(buffer_text(&scopes)));
    buffer_free(&scopes);
    return copy;
}

static enum status find_reach(struct request *request, struct error *error)
{
    const char *name = name_in_path(request);
    struct entry_filter *filter = arena_allocate(&request->arena, sizeof *filter);
    request->state = filter;
    if (!text_is_valid(bytes_of_text(name)))
        return fail(error, STATUS_INVALID, "the repository's name is not valid UTF-8");
    if (!request->job)
        return reach_of_key(request, name, filter, error);
    filter->repository = request->job->repository;
    filter->scopes = scopes_of_job(request, strcmp(request->method, "DELETE") == 0);
    return check_job_names_itself(request, name, error);
}

/* As at GitHub, a bare name is a branch. */
static const char *full_ref(struct request *request, const char *ref)
{
    if (!ref || text_after(ref, "refs/"))
        return ref;
    size_t size = strlen(ref) + sizeof "refs/heads/";
    char *full = arena_allocate(&request->arena, size);
    text_format(full, size, "refs/heads/%s", ref);
    return full;
}

static enum status read_page(struct request *request, const struct entry_page *page,
                             struct entry_list *list, struct error *error)
{
    list->entries = arena_allocate(&request->arena, page->capacity * sizeof *list->entries);
    search_begin(request);
    enum status status = engine_list_entries(services_of(request)->engine, page, list, error);
    search_end(request);
    return status;
}

static enum status run_purge(struct request *request, struct purge *purge, struct error *error)
{
    purge->is_by_job = request->job != NULL;
    search_begin(request);
    enum status status = engine_purge(services_of(request)->engine, purge, error);
    search_end(request);
    return status;
}

static enum status delete_matching(struct request *request, struct purge *purge,
                                   struct error *error)
{
    enum status status = run_purge(request, purge, error);
    request_note(request, LOG_NUMBER("deleted", purge->totals.count));
    if (status == STATUS_OK && purge->totals.count == 0)
        return fail(error, STATUS_ABSENT, "there is no such entry%s",
                    request->job ? " on the ref that this job can write to" : "");
    return status;
}

static enum status reply_with_entries(struct request *request, const struct entry_list *list)
{
    json_t *items = json_array();
    for (const struct entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        char created[TIME_TEXT_BYTES];
        char accessed[TIME_TEXT_BYTES];
        time_format(entry->created_at, created);
        time_format(entry->accessed_at ? entry->accessed_at : entry->created_at, accessed);
        // clang-format off
        json_array_append_new(items, json_pack("{s:I, s:s, s:s, s:s, s:s, s:s, s:I}",
            "id", (json_int_t)entry->id,
            "ref", entry->scope,
            "key", entry->key,
            "version", entry->version,
            "last_accessed_at", accessed,
            "created_at", created,
            "size_in_bytes", (json_int_t)entry->size));
        // clang-format on
    }
    return reply_with_json(request, json_pack("{s:I, s:o}", "total_count", (json_int_t)list->total,
                                              "actions_caches", items));
}

static void append_unless_page(void *link, const char *name, const char *value)
{
    if (!*name || strcmp(name, "page") == 0)
        return;
    buffer_format(link, "%s=", name);
    buffer_append_url_escaped(link, value, "");
    buffer_append_text(link, "&");
}

/* Not under API_BASE_URL: a client sends its token only to the host that it was given. */
static enum status link_to_page(struct request *request, int64_t page, struct error *error)
{
    struct buffer link = buffer_with_limit(SIZE_MAX);
    buffer_append_text(&link, "<");
    enum status status = request_arrival_url(request, &link, error);
    buffer_append_url_escaped(&link, request->path + strlen(request->mount), "/");
    buffer_append_text(&link, "?");
    request_each_query(request, append_unless_page, &link);
    buffer_format(&link, "page=%" PRId64 ">; rel=\"next\"", page);
    if (status == STATUS_OK)
        reply_header(request, "Link", link.data);
    buffer_free(&link);
    return status;
}

static enum status list_caches(struct request *request, struct error *error)
{
    static const char *const sorts[] = {"last_accessed_at", "created_at", "size_in_bytes", NULL};
    static const char *const directions[] = {"desc", "asc", NULL};
    static const enum entry_order orders[][2] = {{ORDER_MOST_RECENT, ORDER_LEAST_RECENT},
                                                 {ORDER_NEWEST, ORDER_OLDEST},
                                                 {ORDER_LARGEST, ORDER_SMALLEST}};
    struct entry_page page = {.filter = *(struct entry_filter *)request->state,
                              .capacity = USUAL_PAGE,
                              .wants_total = true};
    int64_t number = 1;
    int sort = 0;
    int direction = 0;
    const struct parameter parameters[] = {
        {"key", .text = &page.filter.prefix},
        {"ref", .text = &page.filter.scope},
        {"sort", .choice = &sort, .choices = sorts},
        {"direction", .choice = &direction, .choices = directions},
        {"per_page", .number = &page.capacity, .least = 1},
        {"page", .number = &number, .least = 1, .most = INT32_MAX},
    };
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    if (status != STATUS_OK)
        return status;

    page.filter.scope = full_ref(request, page.filter.scope);
    page.order = orders[sort][direction];
    page.capacity = page.capacity < LARGEST_PAGE ? page.capacity : LARGEST_PAGE;
    page.skipped = (number - 1) * page.capacity;
    struct entry_list list = {0};
    status = read_page(request, &page, &list, error);
    if (status == STATUS_OK && number * page.capacity < list.total)
        status = link_to_page(request, number + 1, error);
    return status == STATUS_OK ? reply_with_entries(request, &list) : status;
}

/* All are deleted and counted, though the reply describes one page of them. */
static enum status delete_by_key(struct request *request, struct error *error)
{
    struct entry_page page = {.filter = *(struct entry_filter *)request->state,
                              .order = ORDER_NEWEST,
                              .capacity = LARGEST_PAGE};
    const struct parameter parameters[] = {{"key", .text = &page.filter.key, .is_required = true},
                                           {"ref", .text = &page.filter.scope}};
    struct entry_list list = {0};
    enum status status = parameters_read(request, parameters, COUNT_OF(parameters), error);
    page.filter.scope = full_ref(request, page.filter.scope);
    if (status == STATUS_OK)
        status = read_page(request, &page, &list, error);

    struct purge purge = {.filter = page.filter};
    if (status == STATUS_OK)
        status = delete_matching(request, &purge, error);
    list.total = purge.totals.count;
    return status == STATUS_OK ? reply_with_entries(request, &list) : status;
}

static enum status delete_by_id(struct request *request, struct error *error)
{
    struct purge purge = {.filter = *(struct entry_filter *)request->state};
    int64_t id = 0;
    if (!parse_count(request->parameter, &id) || id == 0)
        return fail(error, STATUS_ABSENT, "there is no such entry");
    purge.filter.least_id = purge.filter.greatest_id = id;
    enum status status = parameters_read(request, NULL, 0, error);
    if (status == STATUS_OK)
        status = delete_matching(request, &purge, error);
    if (status == STATUS_OK)
        reply_with(request, HTTP_NO_CONTENT, NULL);
    return status;
}

static enum status report_usage(struct request *request, struct error *error)
{
    struct purge tally = {.filter = *(struct entry_filter *)request->state, .is_dry_run = true};
    enum status status = run_purge(request, &tally, error);
    if (status != STATUS_OK)
        return status;
    // clang-format off
    return reply_with_json(request, json_pack("{s:s, s:I, s:I}",
        "full_name", name_in_path(request),
        "active_caches_size_in_bytes", (json_int_t)tally.totals.bytes,
        "active_caches_count", (json_int_t)tally.totals.count));
    // clang-format on
}

static const struct route routes[] = {
    {"GET", "/*/*/actions/caches", "list caches", list_caches, find_reach},
    {"DELETE", "/*/*/actions/caches", "delete caches", delete_by_key, find_reach},
    {"DELETE", "/*/*/actions/caches/*", "delete cache", delete_by_id, find_reach},
    {"GET", "/*/*/actions/cache/usage", "cache usage", report_usage, find_reach},
};

/* gh puts /api/v3 before the prefix. */
#define GH_CACHE_TABLE                                                                \
    .prefix = "/repos", .served_anywhere = true, .refuse = refuse_in_management_form, \
    .routes = routes, .route_count = COUNT_OF(routes)

const struct route_table gh_cache_routes = {GH_CACHE_TABLE, .guard = guard_token_or_key};
/* For PORT, when keys are taken only on MANAGEMENT_PORT. */
const struct route_table gh_cache_job_routes = {GH_CACHE_TABLE, .guard = guard_token};
