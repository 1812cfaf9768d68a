/* However the engine gets an answer, it is the one that the catalog gives at that moment. */
#include "engine/restore/matching.h"
#include "support/dice.h"
#include "support/site.h"

static const char *const scopes[] = {"own", "base", "main"};
static const char *const keys[] = {"a", "aa", "ab", "aab", "b", "ba", "bb", "c"};

static void change_something(struct site *site, struct dice *dice)
{
    const char *key = keys[roll(dice, COUNT_OF(keys))];
    site->job.scopes[0].name = scopes[roll(dice, COUNT_OF(scopes))];
    if (roll(dice, 4) == 0)
        site_save(site, key, 1, 1);
    else
        site_delete(site, key);
}

static enum status compare_answers(struct site *site, struct dice *dice)
{
    const char *asked[3];
    for (size_t index = 0; index < COUNT_OF(asked); index++)
        asked[index] = keys[roll(dice, COUNT_OF(keys))];
    struct search search = {site->job.repository, SITE_VERSION, scopes, .keys = asked};
    search.scope_count = 1 + roll(dice, COUNT_OF(scopes));
    search.key_count = 1 + roll(dice, COUNT_OF(asked));

    struct match expected;
    struct match actual;
    enum status status = catalog_match(site->catalog, &search, &expected, &site->error);
    assert_site(site, search_answer(site->engine, &search, &actual, &site->error), status);
    if (status == STATUS_OK) {
        assert_int_equal(actual.location.number, expected.location.number);
        assert_int_equal(actual.scope_index, expected.scope_index);
        assert_int_equal(actual.key_index, expected.key_index);
        assert_string_equal(actual.key, expected.key);
    }
    return status;
}

static void kept_answers_follow_every_save_replacement_and_delete(void **state)
{
    enum {
        CHANGES = 100,
        LOOKUPS = 20
    };
    struct site *site = *state;
    struct dice dice = {4};
    int hits = 0;
    site->settings->allow_overwrite = true;
    for (int change = 0; change < CHANGES; change++) {
        change_something(site, &dice);
        for (int lookup = 0; lookup < LOOKUPS; lookup++)
            hits += compare_answers(site, &dice) == STATUS_OK;
    }
    assert_in_range(hits, CHANGES * LOOKUPS / 5, CHANGES * LOOKUPS * 9 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(kept_answers_follow_every_save_replacement_and_delete),
    };
    return run_on_each_database(tests);
}
