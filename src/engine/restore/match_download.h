#pragma once

#include "catalog/locations.h"
#include "engine/download.h"

/* Opens a download for a caller that has just read the location, and will read the payload at once.
 * It takes `bytes`, which hold the payload if that is in the database, and borrows `repository`. */
MUST_CHECK enum status download_open_match(struct engine *engine, const char *repository,
                                           const struct location *location, struct buffer bytes,
                                           struct download **download, struct error *error);
