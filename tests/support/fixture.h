/* What a module test starts from. Including this also brings in cmocka. */
#pragma once

#include "base/runtime.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* Both define `fail`. Ours stays; tests use cmocka's fail_msg. */
#pragma push_macro("fail")
#undef fail
#include <cmocka.h>
#undef fail
#undef fail_msg
#pragma pop_macro("fail")
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

#define FIXTURE_START_MS INT64_C(1800000000000)

enum fixture_clock {
    STEPPED_CLOCK, /* stands at FIXTURE_START_MS until clock_advance */
    REAL_CLOCK,
};

/* Default settings, which a test may change before it opens a module, with DATA_DIR in a new
 * temporary folder. The log is kept for fixture_log. */
struct fixture {
    struct runtime runtime;
    struct settings settings;
    struct clock clock;
    struct metrics metrics;
    struct error error;
    int log_descriptor;
    struct buffer log_text;
    char *folder;
};

struct fixture *fixture_open(enum fixture_clock clock);
/* Removes the folder. */
void fixture_close(struct fixture *fixture);

/* For cmocka_unit_test_setup_teardown: `*state` is a fixture with a stepped clock. */
int fixture_setup(void **state);
int fixture_teardown(void **state);
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

/* Gives a setting as a user would. */
void fixture_set(struct fixture *fixture, enum setting_id id, const char *value);
/* All that has been logged, debug lines too. Valid until the next call. */
const char *fixture_log(struct fixture *fixture);

/* Shows the error's message if the status is not the one expected. */
#define assert_status(call, expected, error) \
    check_status(call, expected, error, #call, __FILE__, __LINE__)
#define assert_ok(call, error) assert_status(call, STATUS_OK, error)
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

/* Polls, and fails the test if it takes unreasonably long. */
#define await_condition(condition)                                         \
    for (int64_t give_up_at = monotonic_ms() + MINUTE_MS; !(condition);) { \
        if (monotonic_ms() > give_up_at)                                   \
            fail_msg("gave up waiting for %s", #condition);                \
        sleep_ms(2);                                                       \
    }

void check_status(enum status actual, enum status expected, const struct error *error,
                  const char *call, const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);
