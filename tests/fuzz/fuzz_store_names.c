/* The sweep deletes what it takes for the server's own, so only a name of our making may pass. */
#include "base/text.h"
#include "http/arena.h"
#include "store/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    const char *text = arena_text(&arena, (struct bytes){data, size});
    struct location_id location;
    int64_t name = 0;
    if (parse_object_name(text, &location, &name))
        REQUIRE(strcmp(text, name_object(location, name).text) == 0);
    if (parse_own_name(text, &location))
        REQUIRE(text_after(text, name_location(location).text) && !strstr(text, ".."));
    arena_clear(&arena);
    return 0;
}
