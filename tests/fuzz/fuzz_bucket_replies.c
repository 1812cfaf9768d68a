/* Gives each input to every reader of what buckets and credential services send. */
#include "base/memory.h"
#include "store/gcs/resources.h"
#include "store/s3/aws_credentials.h"
#include "store/s3/listings.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool check_object(void *context, const struct bucket_object *object)
{
    (void)context;
    REQUIRE(object->size >= 0);
    return strlen(object->name) != 3;
}

static enum status check_upload(void *context, const struct unfinished_upload *upload,
                                struct error *error)
{
    (void)context, (void)error;
    REQUIRE(*upload->name && *upload->id);
    return STATUS_OK;
}

static void check_page(enum status status, const struct page *page)
{
    REQUIRE(status == STATUS_OK ? page->is_last || *page->token : status == STATUS_UNAVAILABLE);
}

static void read_bucket_replies(struct bytes body, const char *text)
{
    struct error error;
    struct page pages[3] = {0};
    check_page(s3_read_objects(body, check_object, NULL, &pages[0], &error), &pages[0]);
    check_page(gcs_read_objects(body, check_object, NULL, &pages[1], &error), &pages[1]);
    check_page(s3_read_uploads(body, check_upload, NULL, &pages[2], &error), &pages[2]);

    struct bucket_refusal refusal;
    struct served_range range;
    int64_t size;
    refusal_read(body, &refusal);
    REQUIRE(gcs_read_size(body, &size, &error) != STATUS_OK || size >= 0);
    gcs_reports_other_md5(body, "");
    REQUIRE(!served_range_parse(text, &range) || (range.first >= 0 && range.first < range.size));
}

static void read_credentials(struct bytes body, char *text)
{
    struct error error;
    struct credentials credentials = {0};
    struct buffer signature = buffer_with_limit(1024);
    enum status statuses[] = {
        aws_read_assumed_role(body, &credentials, &error),
        aws_read_role_keys(body, "the agent", &credentials, &error),
        aws_profile_read(text, "default", &credentials, &error),
        credentials_read_token(body, 0, "the service", &credentials, &error),
        gcs_read_signature(body, &signature, &error),
    };
    for (size_t index = 0; index < COUNT_OF(statuses); index++)
        REQUIRE(statuses[index] != STATUS_UNAVAILABLE);
    REQUIRE(!strpbrk(credentials.id, "\r\n") && !strpbrk(credentials.token, "\r\n"));
    buffer_free(&signature);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(allocate(size + 1), data, size);
    read_bucket_replies((struct bytes){data, size}, text);
    read_credentials((struct bytes){data, size}, text);
    free(text);
    return 0;
}
