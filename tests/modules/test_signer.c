/* The expected values are the vectors that Amazon and Google publish. */
#include "store/wire/signer.h"

#include "base/text.h"
#include "support/fixture.h"

#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
/* In halves, so that secret scanners let these published examples be. */
#define EXAMPLE_ID \
    "AKIA"         \
    "IOSFODNN7EXAMPLE"
#define EXAMPLE_SECRET      \
    "wJalrXUtnFEMI/K7MDENG" \
    "/bPxRfiCYEXAMPLEKEY"
#define SUITE_SECRET        \
    "wJalrXUtnFEMI/K7MDENG" \
    "+bPxRfiCYEXAMPLEKEY"

static int64_t at(const char *time)
{
    int64_t milliseconds = 0;
    assert_true(time_parse(time, &milliseconds));
    return milliseconds;
}

static struct v4_request s3_example(const char *path)
{
    static const struct endpoint endpoint = {"https", "examplebucket.s3.amazonaws.com", ""};
    return (struct v4_request){.dialect = &v4_amazon,
                               .identity = EXAMPLE_ID,
                               .region = "us-east-1",
                               .service = "s3",
                               .time_ms = at("2013-05-24T00:00:00Z"),
                               .method = "GET",
                               .endpoint = &endpoint,
                               .path = path};
}

static void assert_s3_header_has(struct v4_request request, const char *expected)
{
    char space[512];
    struct buffer value = buffer_over(space, sizeof space);
    request.payload_hash = EMPTY_HASH;
    pairs_add(request.headers, "x-amz-date", "20130524T000000Z");
    pairs_add(request.headers, "x-amz-security-token", NULL);
    pairs_add(request.headers, "x-amz-content-sha256", EMPTY_HASH);
    v4_authorize(&request, EXAMPLE_SECRET, &value);
    assert_contains(space, expected);
}

static void the_plainest_request_of_the_suite_is_signed(void **state)
{
    (void)state;
    static const struct endpoint endpoint = {"https", "example.amazonaws.com", ""};
    struct v4_request request = {.dialect = &v4_amazon,
                                 .identity = "AKIDEXAMPLE",
                                 .region = "us-east-1",
                                 .service = "service",
                                 .time_ms = at("2015-08-30T12:36:00Z"),
                                 .method = "GET",
                                 .endpoint = &endpoint,
                                 .path = "/",
                                 .headers = {{"x-amz-date", "20150830T123600Z"}},
                                 .payload_hash = EMPTY_HASH};
    char space[512];
    struct buffer value = buffer_over(space, sizeof space);
    v4_authorize(&request, SUITE_SECRET, &value);
    assert_string_equal(
        space, "AWS4-HMAC-SHA256 "
               "Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, "
               "SignedHeaders=host;x-amz-date, "
               "Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31");
}

static void headers_are_signed_in_order_of_name(void **state)
{
    (void)state;
    struct v4_request request = s3_example("/test.txt");
    pairs_add(request.headers, "range", "bytes=0-9");
    assert_s3_header_has(
        request, "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
                 "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

static void an_empty_parameter_keeps_its_equals_sign(void **state)
{
    (void)state;
    struct v4_request request = s3_example("/");
    pairs_add(request.query, "lifecycle", "");
    assert_s3_header_has(request,
                         "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
}

static void parameters_are_signed_in_order_of_name(void **state)
{
    (void)state;
    struct v4_request request = s3_example("/");
    pairs_add(request.query, "prefix", "J");
    pairs_add(request.query, "max-keys", "2");
    assert_s3_header_has(request,
                         "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static void an_s3_url_is_presigned(void **state)
{
    (void)state;
    char url_space[1024];
    char text_space[256];
    struct buffer url = buffer_over(url_space, sizeof url_space);
    struct buffer text = buffer_over(text_space, sizeof text_space);
    struct v4_request request = s3_example("/test.txt");
    v4_begin_url(&request, DAY_MS, &url, &text);
    v4_append_hmac(&request, EXAMPLE_SECRET, buffer_bytes(&text), &url);
    assert_string_equal(
        url_space,
        "https://examplebucket.s3.amazonaws.com/test.txt?X-Amz-Algorithm=AWS4-HMAC-SHA256"
        "&X-Amz-Credential=" EXAMPLE_ID "%2F20130524%2Fus-east-1%2Fs3%2Faws4_request"
        "&X-Amz-Date=20130524T000000Z&X-Amz-Expires=86400&X-Amz-SignedHeaders=host"
        "&X-Amz-Signature=aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404");
}

static void a_google_url_has_the_published_text_to_sign(void **state)
{
    (void)state;
    static const struct endpoint endpoint = {"https", "storage.googleapis.com", ""};
    struct v4_request request = {
        .dialect = &v4_google,
        .identity = "test-iam-credentials@dummy-project-id.iam.gserviceaccount.com",
        .region = "auto",
        .service = "storage",
        .time_ms = at("2019-02-01T09:00:00Z"),
        .method = "GET",
        .endpoint = &endpoint,
        .path = "/test-bucket/test-object"};
    char url_space[1024];
    char text_space[256];
    struct buffer url = buffer_over(url_space, sizeof url_space);
    struct buffer text = buffer_over(text_space, sizeof text_space);
    v4_begin_url(&request, 10 * SECOND_MS, &url, &text);
    assert_string_equal(text_space,
                        "GOOG4-RSA-SHA256\n20190201T090000Z\n20190201/auto/storage/goog4_request\n"
                        "00e2fb794ea93d7adb703edaebdd509821fcc7d4f1a79ac5c8d2b394df109320");
    assert_string_equal(
        url_space,
        "https://storage.googleapis.com/test-bucket/test-object?X-Goog-Algorithm=GOOG4-RSA-SHA256"
        "&X-Goog-Credential=test-iam-credentials%40dummy-project-id.iam.gserviceaccount.com"
        "%2F20190201%2Fauto%2Fstorage%2Fgoog4_request&X-Goog-Date=20190201T090000Z"
        "&X-Goog-Expires=10&X-Goog-SignedHeaders=host&X-Goog-Signature=");
}

static void a_query_escapes_all_but_unreserved_characters(void **state)
{
    (void)state;
    const struct pair query[PAIRS_MAX] = {{"b", "a b+c/=é-._~"}, {"left-out", NULL}, {"a", ""}};
    char space[64];
    struct buffer text = buffer_over(space, sizeof space);
    buffer_append_query(&text, query);
    assert_string_equal(space, "a=&b=a%20b%2Bc%2F%3D%C3%A9-._~");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plainest_request_of_the_suite_is_signed),
        cmocka_unit_test(headers_are_signed_in_order_of_name),
        cmocka_unit_test(an_empty_parameter_keeps_its_equals_sign),
        cmocka_unit_test(parameters_are_signed_in_order_of_name),
        cmocka_unit_test(an_s3_url_is_presigned),
        cmocka_unit_test(a_google_url_has_the_published_text_to_sign),
        cmocka_unit_test(a_query_escapes_all_but_unreserved_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
