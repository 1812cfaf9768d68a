#include "store/cursor.h"

#include "base/status.h"

#include <sys/param.h>

struct cursor cursor_over(const struct payload *payload, int64_t offset, int64_t length)
{
    REQUIRE(offset >= 0 && length >= 0 && length <= payload->size - offset);
    struct cursor cursor = {payload->extents, offset, length};
    while (length > 0 && cursor.passed >= cursor.extent->length) {
        cursor.passed -= cursor.extent->length;
        cursor.extent++;
    }
    return cursor;
}

struct extent cursor_peek(const struct cursor *cursor)
{
    REQUIRE(cursor->remaining > 0);
    return (struct extent){
        .object = cursor->extent->object,
        .offset = cursor->extent->offset + cursor->passed,
        .length = MIN(cursor->extent->length - cursor->passed, cursor->remaining),
    };
}

void cursor_advance(struct cursor *cursor, int64_t length)
{
    cursor->remaining -= length;
    cursor->passed += length;
    if (cursor->passed == cursor->extent->length) {
        cursor->passed = 0;
        cursor->extent++;
    }
}
