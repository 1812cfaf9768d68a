/* Whatever a header says, a range that is accepted lies within the body. */
#include "http/arena.h"
#include "http/range.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int64_t body_sizes[] = {0, 1, 1000, INT64_MAX};
    struct arena arena = {0};
    const char *header = arena_text(&arena, (struct bytes){data, size});
    struct range range;
    struct error error;

    for (size_t index = 0; index < COUNT_OF(body_sizes); index++)
        if (range_parse(header, body_sizes[index], &range, &error) == STATUS_OK)
            REQUIRE(range.offset >= 0 && range.length >= 0 &&
                    range.length <= body_sizes[index] - range.offset);
    if (content_range_parse(header, &range, &error) == STATUS_OK)
        REQUIRE(range.offset >= 0 && range.length > 0 && range.length <= INT64_MAX - range.offset);
    arena_clear(&arena);
    return 0;
}
