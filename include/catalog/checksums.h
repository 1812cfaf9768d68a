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

/* Records a run of a block that is still arriving. STATUS_ABSENT if the Upload is gone. */
MUST_CHECK enum status catalog_add_part_checksums(struct catalog *catalog,
                                                  struct location_id upload, int64_t part,
                                                  const struct checksum_run *run,
                                                  struct error *error);
