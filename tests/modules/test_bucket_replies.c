#include "store/azure/documents.h"
#include "store/gcs/resources.h"
#include "store/s3/aws_credentials.h"
#include "store/s3/listings.h"
#include "support/fixture.h"

#include <inttypes.h>

#define S3_OBJECT(name, size)                                                            \
    "<Contents><Key>" name "</Key><LastModified>1970-01-01T00:00:01.500Z</LastModified>" \
    "<ETag>&#34;e&#34;</ETag><Size>" size "</Size><Owner><ID>o</ID></Owner></Contents>"
#define S3_PAGE(inside) "<ListBucketResult xmlns=\"urn:s3\">" inside "</ListBucketResult>"
#define S3_GOES_ON(token) \
    "<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"
#define GCS_PAGE(members) "{\"kind\": \"storage#objects\"" members "}"
#define AZURE_BLOB(name, size)                                                                             \
    "<Blob><Name>" name                                                                                    \
    "</Name><Properties><Last-Modified>Thu, 01 Jan 1970 00:00:03 GMT</Last-Modified><Content-Length>" size \
    "</Content-Length></Properties></Blob>"
#define AZURE_PAGE(blobs, marker)                                                 \
    "\xef\xbb\xbf<EnumerationResults><Blobs>" blobs "</Blobs><NextMarker>" marker \
    "</NextMarker></EnumerationResults>"

static bool note_object(void *context, const struct bucket_object *object)
{
    buffer_format(context, "%s %" PRId64 " %" PRId64 ";", object->name, object->size,
                  object->modified_ms);
    return strcmp(object->name, "stop") != 0;
}

/* The objects, then the next token or "end", or just "refused". */
static void assert_page(page_reader *read_page, const char *body, const char *expected)
{
    char space[256];
    struct buffer seen = buffer_over(space, sizeof space);
    struct page page = {.token = "here"};
    struct error error;
    enum status status = read_page(bytes_of_text(body), note_object, &seen, &page, &error);
    buffer_append_text(&seen, page.is_last ? "end" : page.token);
    assert_string_equal(status == STATUS_UNAVAILABLE ? "refused" : space, expected);
}

static void a_listing_gives_its_objects_and_where_it_goes_on(void **state)
{
    (void)state;
    assert_page(s3_read_objects, S3_PAGE(S3_OBJECT("a&amp;b", "5000000000") S3_OBJECT("c", "0")),
                "a&b 5000000000 1500;c 0 1500;end");
    assert_page(s3_read_objects, S3_PAGE(S3_GOES_ON("1/x=")), "1/x=");
    assert_page(s3_read_objects,
                S3_PAGE(S3_GOES_ON("x") S3_OBJECT("stop", "1") S3_OBJECT("z", "1")),
                "stop 1 1500;end");
    assert_page(gcs_read_objects, GCS_PAGE(""), "end");
    assert_page(gcs_read_objects,
                GCS_PAGE(", \"nextPageToken\": \"x\", \"items\": [{\"name\": \"a\", "
                         "\"size\": \"5000000000\", \"updated\": \"1970-01-01T01:00:02+01:00\"}]"),
                "a 5000000000 2000;x");
    assert_page(azure_read_blobs, AZURE_PAGE(AZURE_BLOB("a", "5000000000"), ""),
                "a 5000000000 3000;end");
    assert_page(azure_read_blobs, AZURE_PAGE("", "2!x"), "2!x");
}

static void what_is_not_a_whole_listing_is_never_an_empty_one(void **state)
{
    (void)state;
    static const char *const bodies[] = {
        "",
        "{}",
        "<html><body>Sign in</body></html>",
        "<ListAllMyBucketsResult/>",
        "<ListBucketResultX/>",
        "<ListBucketResult>",
        S3_PAGE("<IsTruncated>true</IsTruncated>"),
        S3_PAGE(S3_GOES_ON("here")),
        S3_PAGE(S3_OBJECT("a", "-1")),
        S3_PAGE(S3_OBJECT("a", "1") "<Contents><Key>b</Key></Contents>"),
        GCS_PAGE(", \"items\": 7"),
        GCS_PAGE(", \"items\": [{\"name\": \"a\"}]"),
        GCS_PAGE(", \"nextPageToken\": \"here\""),
        AZURE_PAGE("", "here"),
        AZURE_PAGE(AZURE_BLOB("a", "many"), ""),
    };
    for (size_t index = 0; index < COUNT_OF(bodies); index++) {
        assert_page(s3_read_objects, bodies[index], "refused");
        assert_page(gcs_read_objects, bodies[index], "refused");
        assert_page(azure_read_blobs, bodies[index], "refused");
    }
}

static enum status note_upload(void *context, const struct unfinished_upload *upload,
                               struct error *error)
{
    (void)error;
    note_object(context, &(struct bucket_object){upload->id, 0, upload->began_ms});
    return STATUS_OK;
}

static void an_upload_with_no_time_counts_as_new_and_the_rest_are_read(void **state)
{
    (void)state;
    struct bytes body = bytes_of_text(
        "<ListMultipartUploadsResult><Upload><Key>k</Key><UploadId>a</UploadId></Upload>"
        "<Upload><Key>k</Key><UploadId>b</UploadId><Initiated>1970-01-01T00:00:01Z</Initiated>"
        "</Upload></ListMultipartUploadsResult>");
    char space[64];
    struct buffer seen = buffer_over(space, sizeof space);
    struct error error;
    assert_ok(s3_read_uploads(body, note_upload, &seen, &(struct page){0}, &error), &error);
    assert_string_equal(space, "a 0 9223372036854775807;b 0 1000;");
}

static void a_refusal_is_found_in_every_form(void **state)
{
    (void)state;
    static const struct {
        const char *body;
        struct bucket_refusal expected;
    } cases[] = {
        {"  \n<?xml version=\"1.0\"?><Error><Code>C</Code><Message>M</Message><Region>R</Region></Error>",
         {"C", "M", "R"}},
        {"<ErrorResponse><Error><Code>C</Code></Error></ErrorResponse>", {"C", "", ""}},
        {"<DeleteResult><Error><Code>NoSuchKey</Code></Error><Error><Code>C</Code></Error>"
         "<Error><Code>D</Code></Error></DeleteResult>",
         {"C", "", ""}},
        {"{\"error\": {\"message\": \"M\", \"errors\": [{\"reason\": \"C\"}]}}", {"C", "M", ""}},
        {"{\"error\": {\"message\": \"M\", \"errors\": null}}", {"", "M", ""}},
        {"{\"error\": \"C\", \"error_description\": \"M\"}", {"C", "M", ""}},
        {"<Error><Code>NoSuchKey</Code>", {"", "", ""}},
        {"<NoError><Code>C</Code></NoError>", {"", "", ""}},
        {"Bad Gateway", {"", "", ""}},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct bucket_refusal refusal;
        refusal_read(bytes_of_text(cases[index].body), &refusal);
        assert_string_equal(refusal.code, cases[index].expected.code);
        assert_string_equal(refusal.message, cases[index].expected.message);
        assert_string_equal(refusal.region, cases[index].expected.region);
    }
}

static void a_content_range_must_be_whole_and_possible(void **state)
{
    (void)state;
    static const char *const unsound[] = {
        NULL,          "bytes */9", "bytes 0-9/*", "bytes 5-4/9",
        "bytes 0-9/9", "bytes 0",   "items 0-1/9", "bytes 0-1/99999999999999999999"};
    struct served_range range;
    assert_true(served_range_parse("bytes 3-4999999999/5000000000", &range));
    assert_memory_equal(&range, (&(struct served_range){3, 4999999999, 5000000000}), sizeof range);
    for (size_t index = 0; index < COUNT_OF(unsound); index++)
        assert_false(served_range_parse(unsound[index], &range));
}

static void keys_need_an_end_and_must_fit_in_a_header(void **state)
{
    (void)state;
#define KEYS(rest) bytes_of_text("{\"AccessKeyId\": \"i\", \"SecretAccessKey\": \"s\"" rest "}")
#define END ", \"Expiration\": \"1970-01-01T00:01:00Z\""
    struct credentials credentials = {0};
    struct error error;
    assert_ok(aws_read_role_keys(KEYS(END ", \"Token\": \"t\""), "x", &credentials, &error),
              &error);
    assert_string_equal(credentials.token, "t");
    assert_int_equal(credentials.expires_ms, MINUTE_MS);
    assert_status(aws_read_role_keys(KEYS(""), "x", &credentials, &error), STATUS_INVALID, &error);
    assert_status(
        aws_read_role_keys(KEYS(END ", \"Token\": \"t\\r\\nHost: h\""), "x", &credentials, &error),
        STATUS_INVALID, &error);

    struct bytes token = bytes_of_text("{\"access_token\": \"g\", \"expires_in\": 60}");
    assert_ok(credentials_read_token(token, HOUR_MS, "x", &credentials, &error), &error);
    assert_string_equal(credentials.token, "g");
    assert_int_equal(credentials.expires_ms, HOUR_MS + MINUTE_MS);
    token = bytes_of_text(
        "{\"access_token\": \"a\", \"expires_in\": \"86399\", \"expires_on\": \"7200\"}");
    assert_ok(credentials_read_token(token, HOUR_MS, "x", &credentials, &error), &error);
    assert_int_equal(credentials.expires_ms, 2 * HOUR_MS);
    token = bytes_of_text("{\"access_token\": \"g\", \"expires_in\": 9223372036854775807}");
    assert_status(credentials_read_token(token, 0, "x", &credentials, &error), STATUS_INVALID,
                  &error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listing_gives_its_objects_and_where_it_goes_on),
        cmocka_unit_test(what_is_not_a_whole_listing_is_never_an_empty_one),
        cmocka_unit_test(an_upload_with_no_time_counts_as_new_and_the_rest_are_read),
        cmocka_unit_test(a_refusal_is_found_in_every_form),
        cmocka_unit_test(a_content_range_must_be_whole_and_possible),
        cmocka_unit_test(keys_need_an_end_and_must_fit_in_a_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
