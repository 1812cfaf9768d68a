#pragma once

#include "support/fixture.h"

/* Polls, and fails the test if it takes unreasonably long. */
#define await_condition(condition)                                         \
    for (int64_t give_up_at = monotonic_ms() + MINUTE_MS; !(condition);) { \
        if (monotonic_ms() > give_up_at)                                   \
            fail_msg("gave up waiting for %s", #condition);                \
        sleep_ms(2);                                                       \
    }
