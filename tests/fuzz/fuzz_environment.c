/* Any text is a variable in the environment, which is compared with every setting's name. */
#include "cli/misnamed.h"
#include "http/arena.h"
#include "support/fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    const char *environment[] = {arena_text(&arena, (struct bytes){data, size}), NULL};
    struct fixture *fixture = fixture_open(STEPPED_CLOCK);
    misnamed_variables_report(&fixture->runtime, environment);

    /* Whatever its name holds, it makes one line of the log at most. */
    const char *line_end = strchr(fixture_log(fixture), '\n');
    REQUIRE(!line_end || !line_end[1]);
    fixture_close(fixture);
    arena_clear(&arena);
    return 0;
}
