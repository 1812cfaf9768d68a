/* A Storage Location as an operator sees it. */
#pragma once

#include "catalog/locations.h"

/* A time is 0 if that has not happened. */
struct location_history {
    struct location location;
    int64_t part_count;
    int64_t merge_started_at;
    int64_t merged_at;
    int64_t parts_deleted_at;
    int64_t accessed_at;
    bool has_reader;
};

MUST_CHECK enum status catalog_location_history(struct catalog *catalog, struct location_id id,
                                                struct location_history *history,
                                                struct error *error);

/* Lets a location that has lost its entry be reaped at once. */
MUST_CHECK enum status catalog_end_hold(struct catalog *catalog, int64_t number,
                                        struct error *error);
