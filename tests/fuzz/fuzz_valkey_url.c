/* Any text is either refused, or gives an address that can be connected to. */
#include "base/buffer.h"
#include "cache/valkey_url.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer text = buffer_with_limit(size);
    struct valkey_url url;
    struct error error;

    buffer_append(&text, data, size);
    if (valkey_url_parse(buffer_text(&text), &url, &error) == STATUS_OK)
        REQUIRE(url.host[0] && url.port > 0 && url.port <= UINT16_MAX && url.database >= 0);
    buffer_free(&text);
    return 0;
}
