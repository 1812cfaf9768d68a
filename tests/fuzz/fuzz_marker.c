/* A store passes for this database's only if its marker begins with the database's id, whatever
 * else it holds. The first byte of the input says whether it does. */
#include "base/text.h"
#include "engine/health/marker.h"
#include "support/site.h"

#include <stdlib.h>

static void *state = "sqlite";

static void close_site(void)
{
    site_teardown(&state);
}

int LLVMFuzzerInitialize(int *argument_count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argument_count, char ***arguments)
{
    (void)argument_count;
    (void)arguments;
    site_setup(&state);
    return atexit(close_site);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct site *site = state;
    const bool is_ours = data[0] % 2;
    struct buffer marker = buffer_with_limit(SIZE_MAX);
    buffer_format(&marker, "actions-cached %s ",
                  is_ours ? catalog_installation(site->catalog)->id : "another");
    buffer_append(&marker, data + 1, size - 1);

    REQUIRE(store_write_marker(site->store, buffer_bytes(&marker), &site->error) == STATUS_OK);
    REQUIRE(marker_verify(site->engine, &site->error) != STATUS_OK || is_ours);
    buffer_free(&marker);
    return 0;
}
