#include "http/range.h"
#include "support/fixture.h"

static void a_range_is_fitted_to_the_body(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        int64_t size, offset, length;
    } cases[] = {
        {"bytes=0-0", 10, 0, 1},
        {"bytes=2-5", 10, 2, 4},
        {"bytes=9-", 10, 9, 1},
        {"bytes=4-10", 10, 4, 6},
        {"bytes=4-99999999999999999999999", 10, 4, 6},
        {"bytes=-3", 10, 7, 3},
        {"bytes=-30", 10, 0, 10},
        {"Bytes = 1 - 2 ", 10, 1, 2},
        {"bytes=4294967296-", 4294967306, 4294967296, 10},
        {"bytes=10-", 10, 0, 0},
        {"bytes=10-20", 10, 0, 0},
        {"bytes=18446744073709551617-", 10, 0, 0},
        {"bytes=-0", 10, 0, 0},
        {"bytes=0-0", 0, 0, 0},
        {"bytes=-1", 0, 0, 0},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct range range;
        struct error error;
        assert_ok(range_parse(cases[index].header, cases[index].size, &range, &error), &error);
        assert_int_equal(range.offset, cases[index].offset);
        assert_int_equal(range.length, cases[index].length);
    }
}

static void a_range_that_cannot_be_honoured_is_refused_and_not_ignored(void **state)
{
    (void)state;
    static const char *const headers[] = {"",          "bytes",      "bytes=",        "bytes=-",
                                          "bytes=5-4", "bytes=5",    "bytes=0-1,3-4", "bytes=--1",
                                          "items=0-1", "bytes=+1-2", "bytes=1-2x"};
    for (size_t index = 0; index < COUNT_OF(headers); index++) {
        struct range range;
        struct error error;
        assert_status(range_parse(headers[index], 10, &range, &error), STATUS_INVALID, &error);
    }
}

static void a_content_range_is_inclusive(void **state)
{
    (void)state;
    struct range range;
    struct error error;
    assert_ok(content_range_parse("bytes 4294967296-4294967305/*", &range, &error), &error);
    assert_int_equal(range.offset, 4294967296);
    assert_int_equal(range.length, 10);
    assert_ok(content_range_parse("bytes 0-0/1", &range, &error), &error);
    assert_int_equal(range.length, 1);
}

static void a_content_range_needs_both_bounds_and_a_total(void **state)
{
    (void)state;
    static const char *const headers[] = {
        "",          "bytes 0-1",   "bytes 0-/*",   "bytes -1/*", "bytes 2-1/*",
        "bytes */5", "bytes 0-4/4", "bytes 0-1/*x", "bytes 0-1/", "bytes 0-9223372036854775807/*"};
    for (size_t index = 0; index < COUNT_OF(headers); index++) {
        struct range range;
        struct error error;
        assert_status(content_range_parse(headers[index], &range, &error), STATUS_INVALID, &error);
        assert_contains(error.message, "Content-Range");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_is_fitted_to_the_body),
        cmocka_unit_test(a_range_that_cannot_be_honoured_is_refused_and_not_ignored),
        cmocka_unit_test(a_content_range_is_inclusive),
        cmocka_unit_test(a_content_range_needs_both_bounds_and_a_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
