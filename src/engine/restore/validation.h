/* Where a location's bytes are, whether they are still there, and what to do if not. */
#pragma once

#include "catalog/checksums.h"
#include "engine/state.h"

/* It points into itself, so it must not be moved. */
struct loaded_payload {
    struct payload payload;
    struct extent whole;
    struct bytes parts;
    struct stored_checksums checksums;
};

/* STATUS_ABSENT if the location's Parts have been deleted since it was read. Release the payload
 * whatever the result. */
MUST_CHECK enum status payload_load(struct engine *engine, const struct location *location,
                                    struct loaded_payload *loaded, struct error *error);
void payload_release(struct loaded_payload *loaded);

/* STATUS_ABSENT if the bytes are not where `location` says. */
MUST_CHECK enum status location_validate(struct engine *engine, const struct location *location,
                                         struct error *error);

/* For a location whose bytes were found absent. STATUS_OK means that it is worth looking again:
 * the Dangling Cache Entry is gone, or a Merge had only moved the bytes. */
MUST_CHECK enum status location_heal(struct engine *engine, const struct location *location,
                                     struct error *error);
/* Heals the entry if a read of its bytes ended in STATUS_ABSENT or STATUS_DAMAGED, whose cause is
 * in `error`. Returns the status that it is given. */
enum status location_heal_after(struct engine *engine, const struct location *location,
                                enum status status, const struct error *error);
