/* Puts a range of a payload into a file without a name, to be the body of a request. A request that
 * read from the bucket as it went could be cut off for idling, or wait on a lock that it holds. */
#pragma once

#include "store/cancellation.h"
#include "store/remote/remote.h"

enum stage_medium {
    STAGE_ON_DISK,
    STAGE_IN_MEMORY,
};

/* The caller closes the span's file. STATUS_NO_SPACE if the medium cannot spare the room. */
MUST_CHECK enum status stage_range(const struct remote *remote, const struct payload *payload,
                                   int64_t offset, int64_t length, enum stage_medium medium,
                                   struct cancellation cancellation, struct span *staged,
                                   struct error *error);
