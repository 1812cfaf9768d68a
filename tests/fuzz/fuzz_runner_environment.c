/* Whatever a runner's .env holds, connecting twice is connecting once, and undoing restores it. */
#include "cli/runner_environment.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct runner_environment environment_of(struct bytes text)
{
    struct runner_environment environment = {true, buffer_with_limit(RUNNER_ENVIRONMENT_MAX_BYTES)};
    buffer_append(&environment.text, text.data, text.size);
    return environment;
}

static bool same(const struct runner_environment *one, const struct runner_environment *other)
{
    return strcmp(buffer_text(&one->text), buffer_text(&other->text)) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct runner_connection connection = {"http://cache/", "/r/preload.cjs", "/r/hook.sh"};
    struct runner_environment original = environment_of((struct bytes){data, size});
    struct runner_environment once = environment_of((struct bytes){data, size});
    struct error error;

    if (runner_environment_connect(&once, &connection, &error) == STATUS_OK) {
        struct runner_environment twice = environment_of(buffer_bytes(&once.text));
        REQUIRE(runner_environment_connect(&twice, &connection, &error) == STATUS_OK);
        REQUIRE(same(&once, &twice));
        REQUIRE(runner_environment_disconnect(&twice, &error) == STATUS_OK);
        REQUIRE(runner_environment_disconnect(&original, &error) == STATUS_OK);
        REQUIRE(same(&original, &twice));
        buffer_free(&twice.text);
    }
    buffer_free(&once.text);
    buffer_free(&original.text);
    return 0;
}
