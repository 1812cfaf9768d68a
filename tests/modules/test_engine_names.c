#include "base/text.h"
#include "engine/names.h"
#include "support/mock_http.h"
#include "support/site.h"

/* A GitHub at which every owner's name has the same id, or none if that is 0. */
struct stand_in {
    struct mock_http server;
    atomic_int owner_id;
    atomic_int calls;
};

static unsigned respond(void *context, const struct mock_request *request, struct buffer *reply)
{
    struct stand_in *github = context;
    const char *owner = text_after(request->path, "/users/");
    github->calls++;
    if (!owner || github->owner_id == 0)
        return MHD_HTTP_NOT_FOUND;
    buffer_format(reply, "{\"login\":\"%s\",\"id\":%d}", owner, github->owner_id);
    return MHD_HTTP_OK;
}

static void start_github(struct site *site, struct stand_in *github)
{
    mock_http_start(&github->server, respond, github);
    fixture_set(site->fixture, SETTING_GITHUB_API_URL, github->server.url);
    site->job.repository_name = "";
    site->job.owner = "7";
    site->job.claims = "run_id=7\0";
}

static void use(struct site *site, const char *allowed_text, const char *other_text)
{
    struct pattern_list allowed = {0};
    struct pattern_list others = {0};
    assert_site(site, allow_list_parse(allowed_text, &allowed, &site->error), STATUS_OK);
    assert_site(site, allow_list_parse(other_text, &others, &site->error), STATUS_OK);
    assert_site(site, engine_use_patterns(site->engine, allowed, others, &site->error), STATUS_OK);
    pattern_list_free(&allowed);
    pattern_list_free(&others);
}

#define assert_admission(site, expected) \
    assert_site(site, engine_admit((site)->engine, &(site)->job, &(site)->error), expected)

static void patterns_can_be_replaced_and_only_some_admit(void **state)
{
    struct site *site = *state;
    struct stand_in github = {.owner_id = 7};
    struct pattern pattern;
    start_github(site, &github);
    assert_site(site, pattern_parse("OCTO/*", &pattern, &site->error), STATUS_OK);

    use(site, "none", "octo/*");
    site_run(site, TASK_RESOLVE_NAMES);
    assert_string_equal(engine_pattern_ids(site->engine, &pattern).owner, "7");
    assert_admission(site, STATUS_DENIED);
    use(site, "octo/*", "");
    assert_admission(site, STATUS_OK);
    use(site, "", "");
    assert_admission(site, STATUS_DENIED);
    assert_int_equal(github.calls, 1);
    mock_http_stop(&github.server);
}

static void a_name_is_checked_daily_and_keeps_its_id_whatever_github_says(void **state)
{
    struct site *site = *state;
    struct stand_in github = {.owner_id = 7};
    start_github(site, &github);
    use(site, "octo/*", "");
    assert_admission(site, STATUS_OK);

    static const int later_ids[] = {0, 8};
    for (size_t day = 0; day < COUNT_OF(later_ids); day++) {
        github.owner_id = later_ids[day];
        assert_int_equal(site_run(site, TASK_RESOLVE_NAMES), 0);
        site_advance(site, DAY_MS);
        assert_int_equal(site_run(site, TASK_RESOLVE_NAMES), 1);
        assert_admission(site, STATUS_OK);
    }
    assert_contains(fixture_log(site->fixture), "from the owner with id 7 to the one with id 8");
    site->job.owner = "8";
    assert_admission(site, STATUS_DENIED);
    mock_http_stop(&github.server);
}

static void a_missing_name_is_asked_for_hourly_however_many_jobs_are_refused(void **state)
{
    struct site *site = *state;
    struct stand_in github = {.owner_id = 0};
    start_github(site, &github);
    use(site, "octo/*", "");
    for (int job = 0; job < 10; job++)
        assert_admission(site, STATUS_DENIED);
    github.owner_id = 7;
    site_advance(site, HOUR_MS);
    site_run(site, TASK_RESOLVE_NAMES);
    assert_admission(site, STATUS_OK);
    assert_int_equal(github.calls, 2);
    mock_http_stop(&github.server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(patterns_can_be_replaced_and_only_some_admit),
        site_test(a_name_is_checked_daily_and_keeps_its_id_whatever_github_says),
        site_test(a_missing_name_is_asked_for_hourly_however_many_jobs_are_refused),
    };
    return run_on_each_database(tests);
}
