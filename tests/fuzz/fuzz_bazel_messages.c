/* Whatever a message holds, no byte past its end is read, and only whole hashes are visited. */
#include "engine/tools/bazel_messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum status read_in_sevens(void *stream, char *data, size_t *size, struct error *error)
{
    (void)error;
    struct bytes *unread = stream;
    REQUIRE(*size > 0 && *size <= unread->size);
    *size = *size < 7 ? *size : 7;
    memcpy(data, unread->data, *size);
    *unread = (struct bytes){(const char *)unread->data + *size, unread->size - *size};
    return STATUS_OK;
}

static enum status check_blob(void *context, const struct blob_name *blob, struct error *error)
{
    (void)error;
    const struct message_source *source = context;
    REQUIRE(blob->size > 0 && strspn(blob->hash, "0123456789abcdef") == sizeof blob->hash - 1);
    REQUIRE(!(source->is_tree && blob->is_tree));
    return STATUS_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (int is_tree = 0; is_tree <= 1; is_tree++) {
        struct bytes unread = {data, size};
        struct message_source source = {(int64_t)size, is_tree, read_in_sevens, &unread};
        struct error error;
        if (message_visit_blobs(&source, check_blob, &source, &error) == STATUS_OK)
            REQUIRE(unread.size == 0);
    }
    return 0;
}
