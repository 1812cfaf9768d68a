/* Saves a payload that comes in one stream: a build tool's put, or a copy from another server.
 *
 * Its bytes are gathered for as long as they fit in the database, and are then saved in one
 * transaction. A larger payload becomes an Upload of a single block, which is admitted, checksummed
 * and swept like any other. That Upload does not hold the key, so a slow save shuts out no other.
 */
#pragma once

#include "catalog/history.h"
#include "catalog/uploads.h"
#include "engine/state.h"
#include "engine/upload.h"

/* The caller gives the first group, and zeroes the rest. Results are as in upload.h. */
struct whole_save {
    struct engine *engine;
    struct reservation reservation;
    struct nameless_upload place;
    const struct entry_history *history; /* NULL unless it is a copy */

    int64_t size;
    struct buffer gathered;
    bool has_upload;
    struct location_id upload;
    struct block_writer *block;
};

MUST_CHECK enum status whole_save_write(struct whole_save *save, struct bytes piece,
                                        struct error *error);
/* After the last piece. */
MUST_CHECK enum status whole_save_end(struct whole_save *save, struct error *error);
/* After that, it replaces any entry of the same name. But a copy gives STATUS_EXISTS if that entry
 * is newer. */
MUST_CHECK enum status whole_save_commit(struct whole_save *save, struct error *error);
/* Call it whatever happens; after a failure, do only this. It leaves the save ready to start anew.
 */
void whole_save_close(struct whole_save *save);
