#pragma once

#include "catalog/locations.h"
#include "engine/download.h"

/* A download of a payload that has been read from the database already. It takes the buffer. */
struct download *download_of_bytes(struct engine *engine, const struct location *location,
                                   struct buffer bytes);
