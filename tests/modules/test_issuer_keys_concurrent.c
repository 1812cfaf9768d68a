#include "auth/issuer.h"
#include "auth/state.h"
#include "support/issuer.h"

static const char *signed_by(struct checkpoint *checkpoint, enum signing_key key)
{
    return checkpoint_sign(checkpoint, key, "{}", "{}");
}

static void age_keys(struct checkpoint *checkpoint)
{
    clock_advance(&checkpoint->fixture->clock, KEY_SET_LIFETIME_MS);
    issuer_refresh(checkpoint->auth->issuer);
}

static void keys_are_fetched_only_once_a_token_needs_them(void **state)
{
    struct checkpoint *checkpoint = *state;
    age_keys(checkpoint);
    assert_int_equal(checkpoint->key_set_fetches, 0);

    assert_verdict(checkpoint, signed_by(checkpoint, FIRST_KEY), STATUS_OK);
    assert_verdict(checkpoint, checkpoint_sign(checkpoint, FIRST_KEY, "{'kid':null}", "{}"),
                   STATUS_OK);
    issuer_refresh(checkpoint->auth->issuer);
    assert_int_equal(checkpoint->key_set_fetches, 1);
}

static void a_withdrawn_key_voids_the_verdicts_that_are_cached(void **state)
{
    struct checkpoint *checkpoint = *state;
    const char *token = signed_by(checkpoint, FIRST_KEY);
    assert_verdict(checkpoint, token, STATUS_OK);
    checkpoint->published[SECOND_KEY] = true;
    age_keys(checkpoint);
    assert_int_equal(issuer_withdrawals(checkpoint->auth->issuer), 0);

    checkpoint->published[FIRST_KEY] = false;
    age_keys(checkpoint);
    assert_verdict(checkpoint, token, STATUS_UNAUTHENTICATED);
    assert_verdict(checkpoint, signed_by(checkpoint, SECOND_KEY), STATUS_OK);
}

static void an_outage_keeps_known_keys_and_leaves_unknown_ones_undecided(void **state)
{
    struct checkpoint *checkpoint = *state;
    assert_verdict(checkpoint, signed_by(checkpoint, FIRST_KEY), STATUS_OK);
    checkpoint->is_down = true;
    checkpoint->published[SECOND_KEY] = true;
    age_keys(checkpoint);
    assert_contains(fixture_log(checkpoint->fixture), "status 503");
    assert_verdict(checkpoint, signed_by(checkpoint, FIRST_KEY), STATUS_OK);
    assert_verdict(checkpoint, signed_by(checkpoint, SECOND_KEY), STATUS_UNAVAILABLE);

    checkpoint->is_down = false;
    assert_verdict(checkpoint, checkpoint->token.data, STATUS_OK);
}

static void unknown_keys_cause_a_few_fetches_and_then_one_every_few_seconds(void **state)
{
    struct checkpoint *checkpoint = *state;
    const char *token = signed_by(checkpoint, SECOND_KEY);
    for (int attempt = 0; attempt < 50; attempt++)
        assert_verdict(checkpoint, token, STATUS_UNAUTHENTICATED);
    assert_int_equal(checkpoint->key_set_fetches, 3);

    checkpoint->published[SECOND_KEY] = true;
    clock_advance(&checkpoint->fixture->clock, 5 * SECOND_MS);
    assert_verdict(checkpoint, token, STATUS_OK);
}

static void a_weak_key_or_another_keys_signature_is_refused(void **state)
{
    struct checkpoint *checkpoint = *state;
    checkpoint->published[WEAK_KEY] = true;
    assert_verdict(checkpoint, signed_by(checkpoint, WEAK_KEY), STATUS_UNAUTHENTICATED);
    assert_verdict(checkpoint, checkpoint_sign(checkpoint, SECOND_KEY, "{'kid':'id0'}", "{}"),
                   STATUS_UNAUTHENTICATED);
    assert_contains(checkpoint->fixture->error.message, "signature is wrong");
}

/* Returns NULL if the token always passed. */
static void *verify_repeatedly(void *context)
{
    struct checkpoint *checkpoint = context;
    bool passed = true;
    for (int use = 0; use < 200; use++) {
        struct identity identity;
        struct error error;
        passed &= auth_verify(checkpoint->auth, checkpoint->token.data, 0, &identity, &error) ==
                  STATUS_OK;
        identity_release(&identity);
    }
    return passed ? NULL : context;
}

static void a_token_passes_throughout_while_other_keys_come_and_go(void **state)
{
    struct checkpoint *checkpoint = *state;
    checkpoint_sign(checkpoint, FIRST_KEY, "{}", "{'exp':1900000000}");
    pthread_t threads[8];
    for (size_t index = 0; index < COUNT_OF(threads); index++)
        pthread_create(&threads[index], NULL, verify_repeatedly, checkpoint);
    for (int round = 0; round < 10; round++) {
        checkpoint->published[SECOND_KEY] = round % 2;
        age_keys(checkpoint);
    }
    for (size_t index = 0; index < COUNT_OF(threads); index++) {
        void *failure = NULL;
        pthread_join(threads[index], &failure);
        assert_null(failure);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECKPOINT_TEST(keys_are_fetched_only_once_a_token_needs_them),
        CHECKPOINT_TEST(a_withdrawn_key_voids_the_verdicts_that_are_cached),
        CHECKPOINT_TEST(an_outage_keeps_known_keys_and_leaves_unknown_ones_undecided),
        CHECKPOINT_TEST(unknown_keys_cause_a_few_fetches_and_then_one_every_few_seconds),
        CHECKPOINT_TEST(a_weak_key_or_another_keys_signature_is_refused),
        CHECKPOINT_TEST(a_token_passes_throughout_while_other_keys_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
