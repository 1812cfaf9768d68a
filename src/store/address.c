#include "store/address.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static struct store_address address_of_folder(const char *path)
{
    struct store_address address;
    char *whole = realpath(path, NULL);
    text_copy(address.text, sizeof address.text, whole ? whole : path);
    free(whole);
    return address;
}

struct store_address store_address(const struct settings *settings)
{
    if (strcmp(settings->storage_driver, "filesystem") == 0)
        return address_of_folder(settings->storage_filesystem_path);
    const char *bucket = settings->storage_gcs_bucket;
    const char *endpoint = settings->storage_gcs_endpoint;
    if (strcmp(settings->storage_driver, "s3") == 0) {
        bucket = settings->storage_s3_bucket;
        endpoint = settings->aws_endpoint_url_s3 ? settings->aws_endpoint_url_s3
                                                 : settings->aws_endpoint_url;
    }
    struct store_address address;
    text_format(address.text, sizeof address.text, "%s://%s/%s%s%s", settings->storage_driver,
                bucket, settings->storage_prefix, endpoint ? " at " : "", endpoint ? endpoint : "");
    return address;
}
