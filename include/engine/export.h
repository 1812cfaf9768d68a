/* A payload as another server copies it: its bytes, and then their checksum, which carries the
 * check across the network. Reading it is no Cache Access, and counts as no download. */
#pragma once

#include "engine/engine.h"

struct export;

/* STATUS_ABSENT if the location is gone. Close the export whatever the result. */
MUST_CHECK enum status engine_open_export(struct engine *engine, struct location_id location,
                                          struct export **export, struct error *error);
void export_close(struct export *export);

/* With the checksum. */
int64_t export_size(const struct export *export);
/* As download_read. */
MUST_CHECK enum status export_read(struct export *export, char *data, size_t *size,
                                   struct error *error);
