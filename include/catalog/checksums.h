/* Checksums, as runs. While an Upload arrives they are kept by their place in its Parts. Finalizing
 * moves them to their place in the payload, where they hold however its bytes are stored. */
#pragma once

#include "base/checksum.h"
#include "catalog/locations.h"

struct stored_checksums {
    struct checksum_source source;
    struct catalog *catalog;
    int64_t location;
};

/* The checksums of that location's payload. Nothing is read until they are asked for. */
struct stored_checksums catalog_checksums(struct catalog *catalog, int64_t location);

MUST_CHECK enum status catalog_count_checksummed_bytes(struct catalog *catalog, int64_t location,
                                                       int64_t *bytes, struct error *error);
/* For bytes of a payload that have none. Does nothing if the run is there, or the location gone. */
MUST_CHECK enum status catalog_add_checksums(struct catalog *catalog, int64_t location,
                                             const struct checksum_run *run, struct error *error);

/* A place among all payloads, which are in the order of their locations' numbers. */
struct verify_cursor {
    int64_t location;
    int64_t position;
};

/* The first location from that number on that has an entry. STATUS_ABSENT if there is none. */
MUST_CHECK enum status catalog_next_location(struct catalog *catalog, int64_t number,
                                             struct location *location, struct error *error);

/* Takes a turn at the background pass, which begins again `rest_ms` after it has ended.
 * STATUS_ABSENT if no turn is due. A turn that is never ended lapses as a lease does. */
MUST_CHECK enum status catalog_begin_verifying(struct catalog *catalog, int64_t rest_ms,
                                               struct verify_cursor *cursor, struct error *error);
/* Ends the turn, and with a NULL cursor the pass. */
MUST_CHECK enum status catalog_pause_verifying(struct catalog *catalog,
                                               const struct verify_cursor *cursor, int64_t pause_ms,
                                               struct error *error);

/* Records a run of a Part, apart from its block. STATUS_ABSENT if the Upload is gone. */
MUST_CHECK enum status catalog_add_part_checksums(struct catalog *catalog,
                                                  struct location_id upload, int64_t part,
                                                  const struct checksum_run *run,
                                                  struct error *error);
/* A run of the Part that has bytes on both sides of `edge`. STATUS_ABSENT if there is none. */
MUST_CHECK enum status catalog_find_run_across(struct catalog *catalog, struct location_id upload,
                                               int64_t part, int64_t edge, struct checksum_run *run,
                                               struct error *error);
