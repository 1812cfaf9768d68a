/* What one run of the load generator does. Fixed before the first request, shared by all threads.
 *
 * An operation (a lookup, a save, ...) is a list of steps. A step is one request, or one for each
 * block or range, and starts when the step before it has ended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PLAN_MAX_KEYS = 10,
    EXIT_USAGE = 2
};

/* WebDAV is the bare transfer, with no API calls around it: the yardstick. A build tool's is
 * the same with a token. */
enum protocol {
    PROTOCOL_JSON,
    PROTOCOL_PROTOBUF,
    PROTOCOL_V1,
    PROTOCOL_WEBDAV,
    PROTOCOL_TOOL
};

enum step {
    STEP_RESERVE,
    STEP_SEND,
    STEP_LIST,
    STEP_FINALIZE,
    STEP_LOOKUP,
    STEP_FETCH,
    STEP_COUNT
};

/* With EXPECT_EITHER, a save that finds its key taken is skipped. */
enum expectation {
    EXPECT_HIT,
    EXPECT_MISS,
    EXPECT_EITHER
};

struct plan {
    const char *url; /* ends in a slash */
    const char *token;
    enum protocol protocol;
    enum expectation expectation;
    enum step steps[STEP_COUNT];
    size_t step_count;

    const char *keys[PLAN_MAX_KEYS]; /* patterns: see keys.h */
    size_t key_count;
    uint64_t first_entry;
    uint64_t entries;
    bool random_order;
    bool reconnects; /* for each request of a build tool */
    uint64_t salt;   /* differs from run to run */

    uint64_t payload_bytes;
    uint64_t block_bytes; /* 0: one request */
    uint64_t range_bytes; /* 0: one request */

    uint64_t threads;
    uint64_t jobs;
    uint64_t streams;
    uint64_t max_operations;
    uint64_t max_milliseconds;
};

/* Reads the command line. Exits with status 2 and a message if it is wrong. */
struct plan plan_parse(int count, char **arguments);

/* Reads the value of option `name` as a whole number, or exits likewise. */
uint64_t plan_number(const char *name, const char *text);

/* How many requests make up a step; at least one. */
uint64_t plan_requests(const struct plan *plan, enum step step);
