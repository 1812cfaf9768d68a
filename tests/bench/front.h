/* A relay that makes a loopback server feel like a bucket in a cloud. */
#pragma once

#include <stdint.h>

struct front_settings {
    uint16_t upstream_port;
    uint64_t delay_milliseconds; /* added to each request */
    uint64_t bytes_a_second;     /* the most that one connection carries */
};

/* Listens on a loopback port and prints its number. Then answers each line of standard input with
 * the number of bytes passed to clients so far, and exits the process when that input ends. */
_Noreturn void front_run(struct front_settings settings);
