/* Turning an Upload into a Cache Entry. */
#pragma once

#include "catalog/history.h"

/* Names one of a job's Uploads, or the entry that it became. */
struct upload_selector {
    const struct job *job;
    const struct entry_name *name; /* if NULL, by the start of its id */
    struct location_id least_id;
    struct location_id greatest_id;
};

struct upload {
    struct location_id id;
    int64_t revision;
    int64_t stored_bytes; /* in its Parts, needed or not */
    int64_t small_block;  /* the name of a block that is in the database, or 0 */
    bool has_copies;
    char version[VERSION_MAX_BYTES + 1];
};

/* With `extents`, also appends the payload: the block list if there is one, else what `assemble`
 * makes of the blocks. */
MUST_CHECK enum status catalog_find_upload(struct catalog *catalog,
                                           const struct upload_selector *selector,
                                           block_assembler *assemble, struct upload *upload,
                                           struct buffer *extents, struct error *error);

struct finalized {
    struct location location;
    char version[VERSION_MAX_BYTES + 1];
};

MUST_CHECK enum status catalog_find_finalized(struct catalog *catalog,
                                              const struct upload_selector *selector,
                                              struct finalized *finalized, struct error *error);

struct new_entry {
    const struct upload *upload;
    const char *repository;
    const struct payload *payload;
    int64_t object;         /* the one that is the whole payload, or UNMERGED */
    bool has_parts_to_drop; /* after the Merge, or strays beside a whole Part */
    int64_t merge_delay_ms;
    bool is_on_other_ref; /* than the default branch */
    /* NULL unless it is a copy, which gives STATUS_EXISTS if a newer entry has its name. */
    const struct entry_history *history;
    /* Unless 0, STATUS_TOO_LARGE if the entry would take these totals further. */
    int64_t most_usage;
    int64_t most_repository_bytes;

    int64_t number;
    int64_t replaced; /* the location of the entry that had its name, or 0 */
    int64_t repository_bytes;
};

/* Replaces any entry of the same name. STATUS_CONFLICT if the Upload has changed or gone since it
 * was read. */
MUST_CHECK enum status catalog_finalize(struct catalog *catalog, struct new_entry *entry,
                                        struct error *error);
