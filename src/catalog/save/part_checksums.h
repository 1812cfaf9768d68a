/* The checksums of an Upload's Parts, within a transaction that has locked the Upload. */
#pragma once

#include "catalog/checksums.h"
#include "catalog/driver/sql.h"

void part_checksums_add(struct session *session, struct location_id upload, int64_t part,
                        const struct checksum_run *run);
/* Deletes the runs within that stretch of a Part. */
void part_checksums_delete(struct session *session, struct location_id upload,
                           struct extent stretch);
/* Gives the location a copy of each run that lies within one of the payload's extents. */
void part_checksums_join(struct session *session, const struct payload *payload, int64_t location);
