#include "cache/valkey_url.h"
#include "support/fixture.h"

static void urls_are_read_as_people_write_them(void **state)
{
    static const struct {
        const char *text;
        struct valkey_url expected;
    } cases[] = {
        {"redis://cache", {"cache", 6379, "", "", 0, false}},
        {"VALKEY://cache:7000/", {"cache", 7000, "", "", 0, false}},
        {"valkey://app:s3cret@10.0.0.1:7000/3", {"10.0.0.1", 7000, "app", "s3cret", 3, false}},
        {"redis://:s3cret@cache/12/", {"cache", 6379, "", "s3cret", 12, false}},
        {"redis://s3cret@cache", {"cache", 6379, "", "s3cret", 0, false}},
        {"redis://:a%2Fb%40c+d=:e@cache", {"cache", 6379, "", "a/b@c+d=:e", 0, false}},
        {"redis://[::1]:7000", {"::1", 7000, "", "", 0, false}},
        {"rediss://my_cache", {"my_cache", 6379, "", "", 0, true}},
    };

    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        const struct valkey_url *expected = &cases[index].expected;
        struct valkey_url url;
        struct error error;

        assert_ok(valkey_url_parse(cases[index].text, &url, &error), &error);
        assert_string_equal(url.host, expected->host);
        assert_int_equal(url.port, expected->port);
        assert_string_equal(url.user, expected->user);
        assert_string_equal(url.password, expected->password);
        assert_int_equal(url.database, expected->database);
        assert_int_equal(url.uses_tls, expected->uses_tls);
    }
}

static void a_bad_url_is_refused_with_its_cause_and_without_its_password(void **state)
{
    static const char *const cases[][2] = {
        {"cache:6379", "valkey://"},
        {"http://:s3cret@cache", "must start with"},
        {"redis://:s3cret@cache:99999", "must look like"},
        {"redis://:s3cret/x@cache", "percent-encoded"},
        {"redis://:s3cret#x@cache", "%23"},
        {"redis://:s3cret%00@cache", "percent-encoded"},
        {"redis://:s3cret@cache/first", "number of a database"},
        {"redis://:s3cret@cache/99999999999", "number of a database"},
        {"redis://:s3cret@cache?db=1", "no options"},
    };

    (void)state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct valkey_url url;
        struct error error;

        assert_status(valkey_url_parse(cases[index][0], &url, &error), STATUS_INVALID, &error);
        assert_contains(error.message, "VALKEY_URL");
        assert_contains(error.message, cases[index][1]);
        assert_null(strstr(error.message, "s3cret"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls_are_read_as_people_write_them),
        cmocka_unit_test(a_bad_url_is_refused_with_its_cause_and_without_its_password),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
