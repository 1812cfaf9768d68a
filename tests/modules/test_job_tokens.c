#include "base/text.h"
#include "support/issuer.h"

static const char *job_token(struct checkpoint *checkpoint, const char *claim_changes)
{
    return checkpoint_sign(checkpoint, FIRST_KEY, "{}", claim_changes);
}

static void assert_scopes(const struct job *job, const char *expected)
{
    char space[256];
    struct buffer text = buffer_over(space, sizeof space);
    for (const struct scope *scope = job->scopes; scope < job->scopes + job->scope_count; scope++) {
        buffer_format(&text, "%s:%s%s ", scope->name, scope->readable ? "r" : "",
                      scope->writable ? "w" : "");
    }
    assert_string_equal(text_trim(space), expected);
}

static void a_token_gives_its_repository_scopes_and_provenance(void **state)
{
    struct checkpoint *checkpoint = *state;
    const struct job *job = &checkpoint->identity.job;
    const char *token =
        job_token(checkpoint, "{'ac':[{'Scope':'a','Permission':1},{'Scope':'b','Permission':2},"
                              "{'Scope':'c','Permission':1},{'Scope':'d','Permission':2},"
                              "{'Scope':'d','Permission':1}],'oidc_extra':{'actor':'mona',"
                              "'repository':'Octo/App','workflow_ref':'ci.yml'}}");
    for (int use = 0; use < 2; use++) {
        assert_verdict(checkpoint, token, STATUS_OK);
        assert_scopes(job, "b:w d:rw a:r c:r");
        assert_string_equal(job->repository, "42");
        assert_string_equal(job->repository_name, "Octo/App");
        assert_string_equal(job->owner, "7");
        assert_string_equal(claims_after(job->claims, "actor="), "mona");
        assert_string_equal(job->run, "9");
        assert_string_equal(job->workflow, "ci.yml");
        assert_string_equal(job->actor, "mona");
    }
    struct job_id first = job->id;
    assert_verdict(checkpoint, job_token(checkpoint, "{'repository_id':43}"), STATUS_OK);
    assert_string_equal(job->repository, "43");
    assert_memory_not_equal(&first, &job->id, sizeof first);
}

static void each_fault_in_a_token_is_refused_by_name(void **state)
{
    static const struct {
        const char *header, *claims, *message;
    } faults[] = {
        {"{'alg':'none'}", "{}", "not RS256"},
        {"{'alg':'HS256'}", "{}", "not RS256"},
        {"{'kid':'id1'}", "{}", "not in the issuer's key set"},
        {"{}", "{'iss':'https://elsewhere.invalid'}", "ACTIONS_TOKEN_ISSUER"},
        {"{}", "{'iss':null}", "RUNNER_CACHE_SECRET"},
        {"{}", "{'iss':'actions-cached'}", "another database"},
        {"{}", "{'exp':1800000000}", "expired"},
        {"{}", "{'exp':null}", "exp or nbf"},
        {"{}", "{'exp':'1900000000'}", "exp or nbf"},
        {"{}", "{'nbf':1800000061}", "not valid yet"},
        {"{}", "{'ac':'[{'}", "ac claim"},
        {"{}", "{'ac':[{'Scope':'a'}]}", "Permission"},
        {"{}", "{'ac':[{'Scope':'a','Permission':-1}]}", "Permission"},
        {"{}", "{'ac':[{'Scope':'','Permission':3}]}", "empty"},
        {"{}", "{'repository_id':null}", "no repository_id claim"},
        {"{}", "{'repository_id':'unverified:42'}", "repository_id"},
    };
    struct checkpoint *checkpoint = *state;
    for (size_t index = 0; index < COUNT_OF(faults); index++) {
        checkpoint_sign(checkpoint, FIRST_KEY, faults[index].header, faults[index].claims);
        assert_verdict(checkpoint, checkpoint->token.data, STATUS_UNAUTHENTICATED);
        assert_contains(checkpoint->fixture->error.message, faults[index].message);
    }
    static const char *const malformed[] = {NULL,      "",         "a",        "..",
                                            "e30.e30", "W10.W10.", "e30.e30.!"};
    for (size_t index = 0; index < COUNT_OF(malformed); index++)
        assert_verdict(checkpoint, malformed[index], STATUS_UNAUTHENTICATED);
}

static void more_scopes_than_the_limit_are_refused(void **state)
{
    struct checkpoint *checkpoint = *state;
    for (int count = JOB_MAX_SCOPES; count <= JOB_MAX_SCOPES + 1; count++) {
        char space[1024];
        struct buffer claims = buffer_over(space, sizeof space);
        for (int index = 0; index < count; index++) {
            buffer_format(&claims, "%s{'Scope':'%d','Permission':1}", index ? "," : "{'ac':[",
                          index);
        }
        buffer_append_text(&claims, "]}");
        assert_verdict(checkpoint, job_token(checkpoint, space),
                       count == JOB_MAX_SCOPES ? STATUS_OK : STATUS_UNAUTHENTICATED);
    }
}

static void a_cached_verdict_does_not_cover_a_token_with_any_byte_changed(void **state)
{
    struct checkpoint *checkpoint = *state;
    assert_verdict(checkpoint, job_token(checkpoint, "{}"), STATUS_OK);
    char *token = checkpoint->token.data;
    /* Some bits of the last digit mean nothing. */
    for (char *digit = token; digit[1]; digit++) {
        char original = *digit;
        *digit = original == 'A' ? 'g' : 'A';
        assert_verdict(checkpoint, token, STATUS_UNAUTHENTICATED);
        *digit = original;
    }
    assert_verdict(checkpoint, token, STATUS_OK);
}

static void a_cached_verdict_ends_when_its_token_expires(void **state)
{
    struct checkpoint *checkpoint = *state;
    const char *token = job_token(checkpoint, "{'exp':1800000010}");
    clock_advance(&checkpoint->fixture->clock, 10 * SECOND_MS - 1);
    assert_verdict(checkpoint, token, STATUS_OK);
    clock_advance(&checkpoint->fixture->clock, 1);
    assert_verdict(checkpoint, token, STATUS_UNAUTHENTICATED);
}

static void the_audience_may_be_one_string_or_a_list(void **state)
{
    struct checkpoint *checkpoint = *state;
    checkpoint_restart(checkpoint, SETTING_ACTIONS_TOKEN_AUDIENCE, "one, two,");
    assert_verdict(checkpoint, job_token(checkpoint, "{'aud':'two'}"), STATUS_OK);
    assert_verdict(checkpoint, job_token(checkpoint, "{'aud':['other','one']}"), STATUS_OK);
    assert_verdict(checkpoint, job_token(checkpoint, "{'aud':'on'}"), STATUS_UNAUTHENTICATED);
    assert_verdict(checkpoint, job_token(checkpoint, "{'aud':''}"), STATUS_UNAUTHENTICATED);
    assert_verdict(checkpoint, job_token(checkpoint, "{}"), STATUS_UNAUTHENTICATED);
}

static void a_token_with_no_ac_is_a_job_with_no_scope(void **state)
{
    struct checkpoint *checkpoint = *state;
    assert_verdict(checkpoint, job_token(checkpoint, "{'ac':null}"), STATUS_OK);
    assert_scopes(&checkpoint->identity.job, "");
}

static void unverified_tokens_get_repositories_of_their_own(void **state)
{
    struct checkpoint *checkpoint = *state;
    const struct job *job = &checkpoint->identity.job;
    checkpoint_restart(checkpoint, SETTING_SKIP_TOKEN_VALIDATION, "true");
    assert_verdict(checkpoint, job_token(checkpoint, "{'exp':1,'iss':'actions-cached'}"),
                   STATUS_OK);
    assert_string_equal(job->repository, "unverified:42");

    const char *from_act = checkpoint_sign(
        checkpoint, FIRST_KEY, "{'alg':'HS256'}",
        "{'iss':null,'repository_id':null,'oidc_extra':null,'ac':[{'Scope':'','Permission':2}]}");
    assert_verdict(checkpoint, from_act, STATUS_OK);
    assert_string_equal(job->repository, "unverified:default");
    assert_scopes(job, "default:rw");
    assert_int_equal(checkpoint->key_set_fetches, 0);
}

static void unverified_tokens_that_end_alike_are_told_apart(void **state)
{
    struct checkpoint *checkpoint = *state;
    checkpoint_restart(checkpoint, SETTING_SKIP_TOKEN_VALIDATION, "true");
    for (int use = 0; use < 6; use++) {
        char text[64];
        text_format(text, sizeof text, "{'repository_id':%d}", use % 3);
        char *signature = strrchr(job_token(checkpoint, text), '.') + 1;
        memset(signature, 'A', strlen(signature));
        assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);
        text_format(text, sizeof text, "unverified:%d", use % 3);
        assert_string_equal(checkpoint->identity.job.repository, text);
    }
}

static void only_githubs_own_issuers_count_as_github(void **state)
{
    struct checkpoint *checkpoint = *state;
    assert_true(token_names_github(job_token(checkpoint, "{'iss':'" GITHUB_ISSUER "'}")));
    assert_true(token_names_github(job_token(checkpoint, "{'iss':'" GITHUB_ISSUER "/slug'}")));
    assert_false(token_names_github(job_token(checkpoint, "{'iss':'" GITHUB_ISSUER ".invalid'}")));
    assert_false(token_names_github(job_token(checkpoint, "{}")));
    assert_false(token_names_github(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKPOINT_TEST(a_token_gives_its_repository_scopes_and_provenance),
        CHECKPOINT_TEST(each_fault_in_a_token_is_refused_by_name),
        CHECKPOINT_TEST(more_scopes_than_the_limit_are_refused),
        CHECKPOINT_TEST(a_cached_verdict_does_not_cover_a_token_with_any_byte_changed),
        CHECKPOINT_TEST(a_cached_verdict_ends_when_its_token_expires),
        CHECKPOINT_TEST(the_audience_may_be_one_string_or_a_list),
        CHECKPOINT_TEST(a_token_with_no_ac_is_a_job_with_no_scope),
        CHECKPOINT_TEST(unverified_tokens_get_repositories_of_their_own),
        CHECKPOINT_TEST(unverified_tokens_that_end_alike_are_told_apart),
        CHECKPOINT_TEST(only_githubs_own_issuers_count_as_github),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
