/* BuildKit fails the build if any step of a save is refused. So when the server cannot keep one of
 * its saves, every step is answered as a success, and the save is dropped. An import that lacks a
 * layer builds it again.
 *
 * Such a save is called droppable. Its upload URL, or on v1 its number, says so, which lets any
 * replica know it even while the database is down. */
#pragma once

#include "http/request.h"

/* In the query of an upload URL. It needs no signature: whoever adds it fools only itself. */
#define DROPPABLE_PARAMETER "droppable"
/* In a v1 cache id, above the bits of the Upload's number. */
#define DROPPABLE_BIT (INT64_C(1) << 52)

struct save_step {
    struct request *request;
    bool is_droppable;
    bool needs_blocks; /* it is STATUS_INVALID after one of them was dropped */

    int64_t started_ms; /* 0 if it failed before it began */
    bool was_dropped;
};

/* Fails if the step is to be dropped without being tried. */
MUST_CHECK enum status save_step_begin(struct save_step *step, struct error *error);
/* Takes the step's result, and returns the one that the client is to get. */
MUST_CHECK enum status save_step_end(struct save_step *step, enum status status,
                                     const struct error *error);
