/* One save and one restore, made as a job's client makes them, following every URL that the
 * server hands out. A failure's message names the step and its likely cause. */
#pragma once

#include "base/http_client.h"

struct round_trip {
    struct http_client *client;
    const char *base_url;   /* with its final slash */
    bool is_local;          /* this host's own server: reached with no proxy */
    const char *pinned_key; /* for URLs below base_url; may be NULL */
    const char *token;
    const char *key; /* unused so far, and safe in a URL and in JSON as it is */
    struct bytes payload;
};

struct round_trip_times {
    int64_t save_us;
    int64_t restore_us;
};

MUST_CHECK enum status round_trip_v1(const struct round_trip *trip, struct round_trip_times *times,
                                     struct error *error);
MUST_CHECK enum status round_trip_v2(const struct round_trip *trip, struct round_trip_times *times,
                                     struct error *error);
