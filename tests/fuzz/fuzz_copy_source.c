/* Whatever a URL says, each part that is read from it ends where its delimiter is. */
#include "api/actions/copy_source.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct copy_source source;
    if (copy_source_parse(arena_text(&arena, (struct bytes){data, size}), &source)) {
        REQUIRE(!strpbrk(source.location, "/?"));
        REQUIRE(!source.expires || !strchr(source.expires, '&'));
        REQUIRE(!source.signature || !strchr(source.signature, '&'));
    }
    arena_clear(&arena);
    return 0;
}
