/* Whatever a delivery holds, a ref that is read from it is text that the database can take. */
#include "api/webhooks/github_event.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"pull_request", "delete", "merge_group"};
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        struct ref_event event;
        struct error error;
        if (github_event_read(names[index], (struct bytes){data, size}, &event, &error) ==
                STATUS_OK &&
            event.change != REF_UNCHANGED)
            REQUIRE(*event.repository && text_is_valid(bytes_of_text(event.ref)));
    }
    return 0;
}
