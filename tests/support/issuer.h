/* A stand-in for GitHub's issuer, and an auth that trusts it. The clock is stepped. */
#pragma once

#include "auth/auth.h"
#include "support/fixture.h"
#include "support/mock_http.h"

#include <jansson.h>

enum signing_key {
    FIRST_KEY,
    SECOND_KEY,
    WEAK_KEY,
    SIGNING_KEY_COUNT,
};

struct checkpoint {
    struct fixture *fixture;
    struct cache *cache;
    struct keyring *keyring; /* at first, it signs with "secret" */
    struct auth *auth;
    int64_t epoch;
    struct identity identity; /* of the last checkpoint_verify */
    struct buffer token;      /* the last one signed */

    struct mock_http issuer;
    atomic_bool published[SIGNING_KEY_COUNT]; /* at first, only FIRST_KEY */
    atomic_bool is_down;
    atomic_int key_set_fetches;
};

int checkpoint_setup(void **state);
int checkpoint_teardown(void **state);
#define CHECKPOINT_TEST(test) \
    cmocka_unit_test_setup_teardown(test, checkpoint_setup, checkpoint_teardown)

/* Opens the cache and the auth again, with one setting changed. */
void checkpoint_restart(struct checkpoint *checkpoint, enum setting_id id, const char *value);

/* Signs the token of a job in repository 42 that writes refs/heads/main and lives an hour.
 * The changes are JSON objects written with single quotes. A null removes its member, and an `ac`
 * or `oidc_extra` that is not a string is turned into one. */
const char *checkpoint_sign(struct checkpoint *checkpoint, enum signing_key key,
                            const char *header_changes, const char *claim_changes);

/* Leaves a failure's message in the fixture's error. */
enum status checkpoint_verify(struct checkpoint *checkpoint, const char *token);
#define assert_verdict(checkpoint, token, expected) \
    assert_status(checkpoint_verify(checkpoint, token), expected, &(checkpoint)->fixture->error)
