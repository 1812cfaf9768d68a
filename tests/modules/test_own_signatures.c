/* What the server signs itself: tokens and blob URLs. */
#include "auth/signed_url.h"
#include "base/text.h"
#include "support/issuer.h"

static const struct token_request usual_order = {
    .repository = "laptop",
    .ref = "topic",
    .read_refs = (const char *[]){"main"},
    .read_ref_count = 1,
    .lifetime_ms = HOUR_MS,
};

static enum status mint(struct checkpoint *checkpoint, struct token_request order)
{
    buffer_clear(&checkpoint->token);
    return auth_mint(checkpoint->auth, &order, checkpoint->epoch, &checkpoint->token,
                     &checkpoint->fixture->error);
}

static void a_token_carries_its_order_and_needs_no_allow_list_or_issuer(void **state)
{
    struct checkpoint *checkpoint = *state;
    const struct job *job = &checkpoint->identity.job;
    struct token_request order = usual_order;
    for (int read_only = 0; read_only < 2; read_only++) {
        order.read_only = read_only;
        assert_int_equal(mint(checkpoint, order), STATUS_OK);
        assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);
        assert_string_equal(job->repository, "laptop");
        assert_int_equal(job->scope_count, 2);
        assert_string_equal(job->scopes[0].name, "topic");
        assert_true(job->scopes[0].readable && job->scopes[0].writable == !read_only);
        assert_string_equal(job->scopes[1].name, "main");
        assert_true(job->scopes[1].readable && !job->scopes[1].writable);
    }
    assert_int_equal(checkpoint->key_set_fetches, 0);
}

static void a_cached_token_ends_at_revocation_or_expiry(void **state)
{
    struct checkpoint *checkpoint = *state;
    assert_int_equal(mint(checkpoint, usual_order), STATUS_OK);
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);
    checkpoint->epoch++;
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_UNAUTHENTICATED);
    assert_contains(checkpoint->fixture->error.message, "revoked");
    assert_verdict(checkpoint, checkpoint_sign(checkpoint, FIRST_KEY, "{}", "{}"), STATUS_OK);

    assert_int_equal(mint(checkpoint, usual_order), STATUS_OK);
    checkpoint->epoch--; /* a replica that has yet to hear of the revocation */
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);
    clock_advance(&checkpoint->fixture->clock, HOUR_MS);
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_UNAUTHENTICATED);
}

static void a_token_with_another_signature_is_refused(void **state)
{
    struct checkpoint *checkpoint = *state;
    assert_int_equal(mint(checkpoint, usual_order), STATUS_OK);
    char *signature = strrchr(checkpoint->token.data, '.') + 1;
    *signature = *signature == 'A' ? 'B' : 'A';
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_UNAUTHENTICATED);
    *signature = '\0';
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_UNAUTHENTICATED);
}

static void an_order_that_no_token_can_carry_is_refused(void **state)
{
    char too_long[REPOSITORY_MAX_BYTES + 2] = "";
    memset(too_long, 'a', sizeof too_long - 1);
    const char *const names[] = {"", "unverified:42", "two words", "line\n", "\xff", too_long};
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        struct token_request order = usual_order;
        order.repository = names[index];
        assert_int_equal(mint(*state, order), STATUS_INVALID);
    }
    struct token_request order = usual_order;
    order.read_refs = names;
    assert_int_equal(mint(*state, order), STATUS_INVALID);
    order = usual_order;
    order.lifetime_ms = INT64_MAX;
    assert_int_equal(mint(*state, order), STATUS_INVALID);
}

struct blob_url {
    char text[256];
    char *segment, *expires, *signature;
};

static const struct location_id location = {{0xab, [15] = 0xcd}};

static void sign_url(const struct checkpoint *checkpoint, uint64_t job_tag, struct blob_url *url)
{
    struct buffer text = buffer_over(url->text, sizeof url->text);
    signed_url_append(checkpoint->auth, DIRECTION_DOWNLOAD, location, job_tag, &text);
    assert_contains(url->text,
                    "/blobs/download/ab0000000000000000000000000000cd?expires=1800021600&sig=");
    char *rest = strrchr(url->text, '/') + 1;
    url->segment = strsep(&rest, "?");
    url->expires = strchr(strsep(&rest, "&"), '=') + 1;
    url->signature = strchr(rest, '=') + 1;
}

static enum status check_url(const struct checkpoint *checkpoint, enum direction direction,
                             const struct blob_url *url)
{
    struct location_id found = {0};
    enum status status = signed_url_verify(checkpoint->auth, direction, url->segment, url->expires,
                                           url->signature, &found, &checkpoint->fixture->error);
    assert_int_equal(location_id_equal(found, location), status != STATUS_UNAUTHENTICATED);
    return status;
}

static void a_download_url_works_for_six_hours_and_in_one_direction(void **state)
{
    struct checkpoint *checkpoint = *state;
    struct blob_url url;
    sign_url(checkpoint, 7, &url);
    clock_advance(&checkpoint->fixture->clock, 6 * HOUR_MS - 1);
    assert_int_equal(check_url(checkpoint, DIRECTION_DOWNLOAD, &url), STATUS_OK);
    assert_int_equal(check_url(checkpoint, DIRECTION_UPLOAD, &url), STATUS_UNAUTHENTICATED);
    clock_advance(&checkpoint->fixture->clock, 1);
    assert_int_equal(check_url(checkpoint, DIRECTION_DOWNLOAD, &url), STATUS_DENIED);
}

static void a_url_names_its_job_unless_it_is_from_0_2_0(void **state)
{
    struct blob_url url;
    sign_url(*state, 7, &url);
    assert_int_equal(signed_url_job_tag(url.signature), 7);

    sign_url(*state, 0, &url);
    url.signature[2 * sizeof(struct digest)] = '\0';
    assert_int_equal(check_url(*state, DIRECTION_DOWNLOAD, &url), STATUS_OK);
    assert_int_equal(signed_url_job_tag(url.signature), 0);
}

static void a_url_with_any_digit_changed_or_missing_is_refused(void **state)
{
    struct blob_url url;
    sign_url(*state, 7, &url);
    char *const fields[] = {url.segment, url.expires, url.signature};
    for (size_t index = 0; index < COUNT_OF(fields); index++) {
        for (char *digit = fields[index]; *digit; digit++) {
            char original = *digit;
            *digit = original == '1' ? '2' : '1';
            assert_int_equal(check_url(*state, DIRECTION_DOWNLOAD, &url), STATUS_UNAUTHENTICATED);
            *digit = '\0';
            assert_int_equal(check_url(*state, DIRECTION_DOWNLOAD, &url), STATUS_UNAUTHENTICATED);
            *digit = original;
        }
    }
    url.signature = NULL;
    assert_int_equal(check_url(*state, DIRECTION_DOWNLOAD, &url), STATUS_UNAUTHENTICATED);
}

static void rotate(struct checkpoint *checkpoint, int64_t grace_ms)
{
    int64_t until = clock_now(&checkpoint->fixture->clock) + grace_ms;
    keyring_update(checkpoint->keyring,
                   &(struct secrets){.signing = "next", .spare = "secret", .spare_until = until});
}

static void what_the_previous_secret_signed_lasts_for_the_grace_period(void **state)
{
    struct checkpoint *checkpoint = *state;
    struct blob_url url;
    sign_url(checkpoint, 7, &url);
    assert_int_equal(mint(checkpoint, usual_order), STATUS_OK);
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);

    rotate(checkpoint, MINUTE_MS);
    clock_advance(&checkpoint->fixture->clock, MINUTE_MS - 1);
    assert_int_equal(check_url(checkpoint, DIRECTION_DOWNLOAD, &url), STATUS_OK);
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);
    clock_advance(&checkpoint->fixture->clock, 1);
    assert_int_equal(check_url(checkpoint, DIRECTION_DOWNLOAD, &url), STATUS_UNAUTHENTICATED);
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_UNAUTHENTICATED);
}

static void a_trade_does_not_carry_a_token_past_the_grace_period(void **state)
{
    struct checkpoint *checkpoint = *state;
    assert_int_equal(mint(checkpoint, usual_order), STATUS_OK);
    rotate(checkpoint, MINUTE_MS);
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);

    buffer_clear(&checkpoint->token);
    struct error *error = &checkpoint->fixture->error;
    assert_ok(auth_trade(checkpoint->auth, &checkpoint->identity.job, &checkpoint->token, error),
              error);
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);
    clock_advance(&checkpoint->fixture->clock, MINUTE_MS);
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_UNAUTHENTICATED);
}

static void the_empty_spare_secret_of_a_new_installation_signs_nothing(void **state)
{
    struct checkpoint *checkpoint = *state;
    keyring_update(checkpoint->keyring, &(struct secrets){.signing = ""});
    assert_int_equal(mint(checkpoint, usual_order), STATUS_OK);
    keyring_update(checkpoint->keyring, &(struct secrets){.signing = "secret"});
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_UNAUTHENTICATED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKPOINT_TEST(a_token_carries_its_order_and_needs_no_allow_list_or_issuer),
        CHECKPOINT_TEST(a_cached_token_ends_at_revocation_or_expiry),
        CHECKPOINT_TEST(a_token_with_another_signature_is_refused),
        CHECKPOINT_TEST(an_order_that_no_token_can_carry_is_refused),
        CHECKPOINT_TEST(a_download_url_works_for_six_hours_and_in_one_direction),
        CHECKPOINT_TEST(a_url_with_any_digit_changed_or_missing_is_refused),
        CHECKPOINT_TEST(a_url_names_its_job_unless_it_is_from_0_2_0),
        CHECKPOINT_TEST(what_the_previous_secret_signed_lasts_for_the_grace_period),
        CHECKPOINT_TEST(a_trade_does_not_carry_a_token_past_the_grace_period),
        CHECKPOINT_TEST(the_empty_spare_secret_of_a_new_installation_signs_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
