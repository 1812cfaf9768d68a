/* Any bytes are a rules file. It is refused with a line, or each retention rule has a limit. */
#include "base/text.h"
#include "engine/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rules rules;
    struct error error;
    if (rules_parse((struct bytes){data, size}, &rules, &error) != STATUS_OK)
        REQUIRE(text_after(error.message, "line ") && text_is_valid(bytes_of_text(error.message)));
    for (size_t index = 0; index < rules.retention_count; index++) {
        const struct retention_rule *rule = &rules.retention[index];
        REQUIRE(rule->unused_ms > 0 || rule->keep_newest > 0);
        REQUIRE(text_matches(rule->ref, rule->ref));
    }
    rules_free(&rules);
    return 0;
}
