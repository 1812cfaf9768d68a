#include "support/buckets.h"

#include "base/crypto.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static void use_driver(struct fixture *fixture, const char *driver)
{
    char prefix[32];
    text_format(prefix, sizeof prefix, "test-%" PRIx64 "/", random_below(UINT64_MAX));
    fixture_set(fixture, SETTING_STORAGE_DRIVER, driver);
    fixture_set(fixture, SETTING_STORAGE_PREFIX, prefix);
}

bool fixture_use_s3(struct fixture *fixture)
{
    if (!getenv("TEST_S3_ENDPOINT"))
        return false;
    use_driver(fixture, "s3");
    fixture_set(fixture, SETTING_AWS_ENDPOINT_URL, getenv("TEST_S3_ENDPOINT"));
    fixture_set(fixture, SETTING_STORAGE_S3_BUCKET, getenv("TEST_S3_BUCKET"));
    fixture_set(fixture, SETTING_AWS_REGION, getenv("TEST_S3_REGION"));
    fixture_set(fixture, SETTING_AWS_ACCESS_KEY_ID, getenv("TEST_S3_ACCESS_KEY_ID"));
    fixture_set(fixture, SETTING_AWS_SECRET_ACCESS_KEY, getenv("TEST_S3_SECRET_ACCESS_KEY"));
    return true;
}

bool fixture_use_gcs(struct fixture *fixture)
{
    if (!getenv("TEST_GCS_ENDPOINT"))
        return false;
    use_driver(fixture, "gcs");
    fixture_set(fixture, SETTING_STORAGE_GCS_ENDPOINT, getenv("TEST_GCS_ENDPOINT"));
    fixture_set(fixture, SETTING_STORAGE_GCS_BUCKET, getenv("TEST_GCS_BUCKET"));
    return true;
}

bool fixture_use_azure(struct fixture *fixture)
{
    if (!getenv("TEST_AZBLOB_CONTAINER"))
        return false;
    use_driver(fixture, "azblob");
    fixture_set(fixture, SETTING_STORAGE_AZBLOB_CONNECTION_STRING,
                getenv("TEST_AZBLOB_CONNECTION_STRING"));
    fixture_set(fixture, SETTING_STORAGE_AZBLOB_CONTAINER, getenv("TEST_AZBLOB_CONTAINER"));
    return true;
}
