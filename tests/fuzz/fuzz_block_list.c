/* A block list that is accepted holds only names within the limits, whatever index they hold. */
#include "api/actions/block_list.h"
#include "base/limits.h"
#include "engine/save/shared_parts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct listed_blocks list;
    struct error error;
    if (block_list_parse((struct bytes){data, size}, &arena, &list, &error) == STATUS_OK)
        for (size_t index = 0; index < list.count; index++) {
            const struct block_target block = {.kind = BLOCK_NAMED, .name = list.names[index]};
            REQUIRE(*block.name && strlen(block.name) <= BLOCK_ID_MAX_BYTES);
            REQUIRE(block_place_of(&block).number < UPLOAD_MAX_BLOCKS);
        }
    arena_clear(&arena);
    return 0;
}
