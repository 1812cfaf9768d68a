/* A block list that is accepted holds only names within the limits. */
#include "api/actions/block_list.h"
#include "base/limits.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct listed_blocks list;
    struct error error;
    if (block_list_parse((struct bytes){data, size}, &arena, &list, &error) == STATUS_OK)
        for (size_t index = 0; index < list.count; index++)
            REQUIRE(*list.names[index] && strlen(list.names[index]) <= BLOCK_ID_MAX_BYTES);
    arena_clear(&arena);
    return 0;
}
