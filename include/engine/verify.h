/* Reading every payload to find damage before a job meets it. */
#pragma once

#include "catalog/checksums.h"
#include "engine/engine.h"

/* Set the cursor and zero the rest. */
struct verification {
    struct verify_cursor cursor;
    bool is_done;

    int64_t entries;
    int64_t bytes;
    int64_t gained_bytes; /* those that had no checksum, and now have one */
    int64_t damaged;      /* entries, removed */
    int64_t missing;      /* likewise */
    int64_t unreadable;   /* entries that could not be checked, and are kept */
    struct error problem; /* of the last of those */
};

/* Checks the originals from the cursor on for about a second, and advances the cursor. */
MUST_CHECK enum status engine_verify(struct engine *engine, struct verification *verification,
                                     struct error *error);
