#include "engine/patterns.h"
#include "support/fixture.h"

static void a_pattern_matches_exactly_the_ids_and_claims_that_it_gives(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool matches;
    } cases[] = {
        {"*", true},
        {"42", true},
        {"repository_id=42", true},
        {"repository_owner_id=7", true},
        {"actor=mona", true},
        {"4", false},
        {"420", false},
        {"7", false},
        {"repository_owner_id=42", false},
        {"actor=mon", false},
        {"actor=Mona", false},
        {"missing=42", false},
        /* A name in the token counts for nothing until it has been tied to an id. */
        {"octo/*", false},
        {"octo/app", false},
        {"repository=octo/app", false},
        {"repository_owner=octo", false},
    };
    const struct candidate job = {"42", "7",
                                  "repository=octo/app\0repository_owner=octo\0actor=mona\0"};
    struct pattern pattern;
    struct error error;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_ok(pattern_parse(cases[index].text, &pattern, &error), &error);
        assert_int_equal(pattern_matches(&pattern, job), cases[index].matches);
    }
    assert_ok(pattern_parse("Octo/*", &pattern, &error), &error);
    assert_string_equal(pattern.name, "octo");
    assert_false(pattern_matches(&pattern, (struct candidate){"42", "", NULL}));
}

static void an_allow_list_entry_that_is_not_understood_is_named(void **state)
{
    (void)state;
    static const char *const entries[] = {
        "octo", "octo/",  "/app", "*/*",     "octo/app-*",      "a/b/c",
        "../*", "claim=", "=42",  "octo/..", "repository_id=x", "https://github.com/octo",
    };
    struct pattern_list list = {0};
    struct error error;
    for (size_t index = 0; index < COUNT_OF(entries); index++) {
        assert_status(allow_list_parse(entries[index], &list, &error), STATUS_INVALID, &error);
        assert_contains(error.message, entries[index]);
    }
    assert_ok(allow_list_parse("x/y,\r\n 42 z/*,", &list, &error), &error);
    assert_int_equal(list.count, 3);
    assert_status(allow_list_parse("None, octo/*", &list, &error), STATUS_INVALID, &error);
    pattern_list_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pattern_matches_exactly_the_ids_and_claims_that_it_gives),
        cmocka_unit_test(an_allow_list_entry_that_is_not_understood_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
