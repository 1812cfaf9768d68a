#include "cli/start_up.h"
#include "support/fixture.h"

static void a_star_anywhere_in_the_allow_list_is_warned_of(void **state)
{
    (void)state;
    static const struct {
        const char *list;
        bool is_warned_of;
    } cases[] = {
        {"*", true},       {"octo/*,*", true}, {"*, 42", true},    {"42\n*\n", true},
        {"octo/*", false}, {"none", false},    {"actor=*", false},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct fixture *fixture = fixture_open(STEPPED_CLOCK);
        fixture_set(fixture, SETTING_ALLOWED_REPOSITORIES, cases[index].list);
        start_up_report(&fixture->runtime);
        assert_int_equal(strstr(fixture_log(fixture), "admits every repository") != NULL,
                         cases[index].is_warned_of);
        fixture_close(fixture);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_star_anywhere_in_the_allow_list_is_warned_of),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
