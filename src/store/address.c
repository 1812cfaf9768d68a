#include "store/address.h"

#include "base/text.h"
#include "store/azure/account.h"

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

static struct store_address address_of_container(const struct settings *settings)
{
    struct azure_account account;
    struct error error;
    enum status status = azure_account_read(settings, &account, &error);
    REQUIRE(status == STATUS_OK);
    struct store_address address;
    text_format(address.text, sizeof address.text, "azblob://%s/%s at %s%s",
                settings->storage_azblob_container, settings->storage_prefix, account.endpoint.host,
                account.endpoint.path);
    return address;
}

struct store_address store_address(const struct settings *settings)
{
    if (strcmp(settings->storage_driver, "filesystem") == 0)
        return address_of_folder(settings->storage_filesystem_path);
    if (strcmp(settings->storage_driver, "azblob") == 0)
        return address_of_container(settings);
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
