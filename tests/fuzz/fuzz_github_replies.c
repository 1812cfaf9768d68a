/* Any bytes are tried as a reply of GitHub's API. What is taken from one has numbers for ids. */
#include "base/text.h"
#include "engine/access/github.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sighting found;
    int64_t id = 0;
    if (github_read_reply((struct bytes){data, size}, &found)) {
        REQUIRE(text_is_valid(bytes_of_text(found.name)) && parse_count(found.ids.owner, &id));
        REQUIRE(!*found.ids.repository || parse_count(found.ids.repository, &id));
    }
    return 0;
}
