/* Whatever an order holds, the entries that are read from it have text that the database can take.
 */
#include "api/management/copy_order.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct copy copy = {0};
    struct error error;
    if (copy_order_read((struct bytes){data, size}, &arena, &copy, &error) == STATUS_OK &&
        copy_source_check(copy.url, copy.key, &error) == STATUS_OK) {
        REQUIRE(copy.count <= COPY_MAX_ENTRIES && !strpbrk(copy.key, "\r\n"));
        for (const struct copied_entry *entry = copy.entries; entry < copy.entries + copy.count;
             entry++)
            REQUIRE(text_is_valid(bytes_of_text(entry->key)) && entry->history.created_at >= 0);
    }
    arena_clear(&arena);
    return 0;
}
