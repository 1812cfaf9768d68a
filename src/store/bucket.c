#include "store/bucket.h"

#include <inttypes.h>
#include <sys/param.h>

enum status bucket_open(const struct runtime *runtime, struct bucket **bucket, struct error *error)
{
    const char *driver = runtime->settings->storage_driver;
    if (strcmp(driver, "s3") == 0)
        return s3_open(runtime, bucket, error);
    if (strcmp(driver, "gcs") == 0)
        return gcs_open(runtime, bucket, error);
    return azure_open(runtime, bucket, error);
}

enum status bucket_check(struct bucket *bucket, const char *name, int64_t size, int64_t timeout_ms,
                         struct error *error)
{
    int64_t found = 0;
    enum status status = bucket->type->stat(bucket, name, timeout_ms, &found, error);
    if (status == STATUS_OK && found != size)
        return fail(error, STATUS_ABSENT, "%s has %" PRId64 " bytes, not %" PRId64, name, found,
                    size);
    return status;
}

static int64_t read_memory(void *context, int64_t position, void *data, size_t capacity)
{
    const struct bytes *bytes = context;
    int64_t size = MIN((int64_t)capacity, (int64_t)bytes->size - position);
    if (size > 0)
        memcpy(data, (const char *)bytes->data + position, (size_t)size);
    return size;
}

struct bucket_source bucket_source_of(struct bytes *contents)
{
    return (struct bucket_source){(int64_t)contents->size, read_memory, contents};
}
