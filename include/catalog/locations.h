/* Storage Locations and their lists of Parts. */
#pragma once

#include "base/buffer.h"
#include "base/payload.h"
#include "catalog/catalog.h"

#define UNMERGED INT64_C(-1)

struct location {
    /* Its place in commit order, which is also the id of its Cache Entry. */
    int64_t number;
    struct location_id id;
    int64_t size;
    /* The object that holds the whole payload (the merged one, a lone Part, or a row of the
     * database), or UNMERGED. */
    int64_t object;
    int64_t created_at;
};

static inline struct object whole_object(const struct location *location)
{
    return (struct object){location->object, location->size};
}

MUST_CHECK enum status catalog_find_location(struct catalog *catalog, struct location_id id,
                                             struct location *location, struct error *error);

/* Fills `extents` with the location's. STATUS_ABSENT once its Parts are deleted. */
MUST_CHECK enum status catalog_read_parts(struct catalog *catalog, int64_t number,
                                          struct buffer *extents, struct error *error);

enum {
    LOCATION_BATCH = 64
};

struct locations {
    struct location items[LOCATION_BATCH];
    size_t count;
};

/* Forgets the Parts of some merged locations that have no live Part Reader Lease, and that no other
 * transaction has locked. The caller deletes the bytes. */
MUST_CHECK enum status catalog_drop_parts(struct catalog *catalog, struct locations *dropped,
                                          struct error *error);

/* Which holds may be cut short. Zeroed, none. */
struct hold_cut {
    int64_t wanted_bytes;
    int64_t longest_hold_ms;
    const char *repository; /* or NULL for any */
};

/* Deletes some locations that have lost their entry, are past their hold and have no live lease.
 * Holds are cut short, the earliest to end first, until `wanted_bytes` are freed. The caller
 * deletes the bytes. */
MUST_CHECK enum status catalog_reap(struct catalog *catalog, struct hold_cut cut,
                                    struct locations *reaped, struct error *error);

enum folder_use {
    FOLDER_UNUSED,  /* Orphaned Storage */
    FOLDER_IN_FLUX, /* an Upload, or a location that still has Parts */
    FOLDER_SETTLED, /* nothing in it is needed but the location's whole object */
};

/* Sets `location` for a settled folder. */
MUST_CHECK enum status catalog_folder_use(struct catalog *catalog, struct location_id id,
                                          enum folder_use *use, struct location *location,
                                          struct error *error);
