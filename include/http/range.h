/* Byte ranges, as headers write them. */
#pragma once

#include "base/status.h"

#include <stdint.h>

struct range {
    int64_t offset;
    int64_t length;
};

/* Reads `bytes=A-B`, `bytes=A-` or `bytes=-N`, and fits it to a body of `size` bytes. A length of 0
 * means that none of it is there. Anything else, a list of ranges too, is STATUS_INVALID: a client
 * that does not check the reply would take the whole body for the part. */
MUST_CHECK enum status range_parse(const char *header, int64_t size, struct range *range,
                                   struct error *error);

/* Reads a Content-Range: `bytes A-B/TOTAL`, where TOTAL may be a star. */
MUST_CHECK enum status content_range_parse(const char *header, struct range *range,
                                           struct error *error);
