/* Any bytes are refused, or give paths and texts of valid UTF-8. */
#include "base/text.h"
#include "base/xml.h"

static enum status check_element(void *context, const char *path, const char *text,
                                 struct error *error)
{
    (void)context;
    REQUIRE(*path && text_is_valid(bytes_of_text(path)) && text_is_valid(bytes_of_text(text)));
    return *text == '!' ? fail(error, STATUS_INVALID, "the visitor stops") : STATUS_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    enum status status = xml_read((struct bytes){data, size}, check_element, NULL, &error);
    REQUIRE(status == STATUS_OK || status == STATUS_INVALID);
    return 0;
}
