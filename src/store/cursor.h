/* Steps through the extents that hold a range of a payload. */
#pragma once

#include "base/payload.h"

struct cursor {
    const struct extent *extent;
    int64_t passed; /* bytes of that extent */
    int64_t remaining;
};

/* The range must lie within the payload, whose extents the cursor borrows. */
struct cursor cursor_over(const struct payload *payload, int64_t offset, int64_t length);
/* As much of the remaining range as lies in one object. Some must remain. */
struct extent cursor_peek(const struct cursor *cursor);
/* By no more than cursor_peek gives. */
void cursor_advance(struct cursor *cursor, int64_t length);
