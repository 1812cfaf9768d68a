/* What the clients make of their settings. Opening a client, and signing with keys that it
 * already has, send nothing. */
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "store/azure/account.h"
#include "store/bucket.h"
#include "store/s3/aws_credentials.h"
#include "support/fixture.h"

#include <limits.h>
#include <stdlib.h>

#define EXTENT(object_size, length) \
    {                               \
        {1, object_size}, 0, length \
    }

static int setup(void **state)
{
    fixture_setup(state);
    struct fixture *fixture = *state;
    setenv("HOME", fixture->folder, true);
    fixture_set(fixture, SETTING_AWS_EC2_METADATA_DISABLED, "true");
    fixture_set(fixture, SETTING_AWS_ENDPOINT_URL_STS, "http://127.0.0.1:1");
    fixture_set(fixture, SETTING_GCE_METADATA_HOST, "127.0.0.1:1");
    fixture_set(fixture, SETTING_STORAGE_S3_BUCKET, "cache");
    fixture_set(fixture, SETTING_STORAGE_GCS_BUCKET, "cache");
    fixture_set(fixture, SETTING_STORAGE_AZBLOB_CONTAINER, "cache");
    return 0;
}

static void give_file(struct fixture *fixture, enum setting_id id, const char *contents)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/%s", fixture->folder, setting_table[id].name);
    assert_ok(file_replace(path, bytes_of_text(contents), 0600, &fixture->error), &fixture->error);
    fixture_set(fixture, id, path);
}

static void assert_url_starts(struct fixture *fixture, const char *expected)
{
    char space[2048];
    struct buffer url = buffer_over(space, sizeof space);
    struct bucket *bucket = NULL;
    int64_t lifetime_ms = HOUR_MS;
    fixture_set(fixture, SETTING_AWS_ACCESS_KEY_ID, "id");
    fixture_set(fixture, SETTING_AWS_SECRET_ACCESS_KEY, "secret");
    assert_ok(s3_open(&fixture->runtime, &bucket, &fixture->error), &fixture->error);
    assert_ok(bucket->type->sign_url(bucket, "a b/c+", &lifetime_ms, &url, &fixture->error),
              &fixture->error);
    bucket->type->close(bucket);
    space[strcspn(space, "?")] = '\0';
    assert_string_equal(space, expected);
}

static void amazon_gets_the_bucket_in_the_host_unless_it_has_a_dot(void **state)
{
    assert_url_starts(*state, "https://cache.s3.us-east-1.amazonaws.com/a%20b/c%2B");
    fixture_set(*state, SETTING_AWS_DEFAULT_REGION, "cn-north-1");
    assert_url_starts(*state, "https://cache.s3.cn-north-1.amazonaws.com.cn/a%20b/c%2B");
    fixture_set(*state, SETTING_AWS_REGION, "eu-west-1");
    fixture_set(*state, SETTING_STORAGE_S3_BUCKET, "my.cache");
    assert_url_starts(*state, "https://s3.eu-west-1.amazonaws.com/my.cache/a%20b/c%2B");
}

static void another_service_gets_the_bucket_in_the_path_unless_told_otherwise(void **state)
{
    fixture_set(*state, SETTING_AWS_ENDPOINT_URL, "HTTPS://Store.Example:443/s3/");
    assert_url_starts(*state, "https://store.example/s3/cache/a%20b/c%2B");
    fixture_set(*state, SETTING_AWS_ENDPOINT_URL_S3, "http://[::1]:9000");
    assert_url_starts(*state, "http://[::1]:9000/cache/a%20b/c%2B");
    fixture_set(*state, SETTING_DIRECT_DOWNLOAD_ENDPOINT, "http://public.example:81");
    fixture_set(*state, SETTING_STORAGE_S3_ADDRESSING, "Virtual");
    assert_url_starts(*state, "http://cache.public.example:81/a%20b/c%2B");
}

static void assert_refused(struct fixture *fixture, typeof(s3_open) *open, const char *reason)
{
    struct bucket *bucket = NULL;
    assert_status(open(&fixture->runtime, &bucket, &fixture->error), STATUS_INVALID,
                  &fixture->error);
    assert_contains(fixture->error.message, reason);
    assert_null(strstr(fixture->error.message, "hunter2"));
}

static void a_bad_endpoint_region_or_bucket_is_named(void **state)
{
    fixture_set(*state, SETTING_AWS_ENDPOINT_URL, "http://user:hunter2@store.example");
    assert_refused(*state, s3_open, "AWS_ENDPOINT_URL must be");
    fixture_set(*state, SETTING_AWS_REGION, "US East (Ohio)");
    assert_refused(*state, s3_open, "AWS_REGION: 'US East (Ohio)' is not a region");
    fixture_set(*state, SETTING_STORAGE_S3_BUCKET, "s3://cache/folder");
    assert_refused(*state, s3_open, "STORAGE_PREFIX");
}

static void a_bad_google_key_is_named_and_never_shown(void **state)
{
    static const struct {
        const char *contents, *reason;
    } cases[] = {
        {"hunter2", "not a JSON key"},
        {"{\"type\": \"external_account\"}", "external_account, not service_account"},
        {"{\"type\": \"service_account\"}", "lacks its client_email"},
        {"{\"type\": \"service_account\", \"client_email\": \"a\", \"private_key\": \"hunter2\"}",
         "not an RSA key"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        give_file(*state, SETTING_GOOGLE_APPLICATION_CREDENTIALS, cases[index].contents);
        assert_refused(*state, gcs_open, cases[index].reason);
    }
    fixture_set(*state, SETTING_STORAGE_GCS_SERVICE_ACCOUNT_KEY,
                "{\"k\": \"PRIVATE KEY hunter2\"}");
    assert_refused(*state, gcs_open, "STORAGE_GCS_SERVICE_ACCOUNT_KEY takes the path");
}

static void assert_account(struct fixture *fixture, const char *expected)
{
    struct azure_account account;
    assert_ok(azure_account_read(&fixture->settings, &account, &fixture->error), &fixture->error);
    char seen[256];
    text_format(seen, sizeof seen, "%s %s://%s%s %zu %s", account.name, account.endpoint.scheme,
                account.endpoint.host, account.endpoint.path, account.key_size, account.sas);
    assert_string_equal(seen, expected);
}

static void an_azure_account_is_read_as_people_write_it(void **state)
{
    static const struct {
        const char *string, *expected;
    } cases[] = {
        {"DefaultEndpointsProtocol=https;AccountName=a1;AccountKey=a2V5cw==;EndpointSuffix=core.chinacloudapi.cn",
         "a1 https://a1.blob.core.chinacloudapi.cn 4 "},
        {"accountkey = a2V5 ;\r\n ACCOUNTNAME=a;;QueueEndpoint=x;",
         "a https://a.blob.core.windows.net 3 "},
        {"BlobEndpoint=https://files.example/;SharedAccessSignature=?sp=r&sig=a%2B=",
         " https://files.example 0 sp=r&sig=a%2B="},
        {"UseDevelopmentStorage=True",
         "devstoreaccount1 http://127.0.0.1:10000/devstoreaccount1 64 "},
    };
    fixture_set(*state, SETTING_STORAGE_AZBLOB_ACCOUNT, "other");
    assert_account(*state, "other https://other.blob.core.windows.net 0 ");
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        fixture_set(*state, SETTING_STORAGE_AZBLOB_CONNECTION_STRING, cases[index].string);
        assert_account(*state, cases[index].expected);
    }
}

static void a_bad_azure_account_is_named_and_never_shown(void **state)
{
    static const struct {
        const char *string, *reason;
    } cases[] = {
        {"hunter2", "needs an AccountName and an AccountKey"},
        {"AccountKey=hunter2", "needs an AccountName and an AccountKey"},
        {"AccountName=a;AccountKey=hunter2!", "AccountKey is not base64"},
        {"AccountName=a;SharedAccessSignature=sig=hunter2 x", "not a query with a sig"},
        {"AccountName=a;AccountKey=a2V5;BlobEndpoint=https://a.example/?sig=hunter2",
         "the endpoint in STORAGE_AZBLOB_CONNECTION_STRING must be"},
    };
    fixture_set(*state, SETTING_STORAGE_AZBLOB_ACCOUNT, "a.blob.core.windows.net");
    assert_refused(*state, azure_open, "STORAGE_AZBLOB_ACCOUNT: the name of an account");
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        fixture_set(*state, SETTING_STORAGE_AZBLOB_CONNECTION_STRING, cases[index].string);
        assert_refused(*state, azure_open, cases[index].reason);
    }
}

static void s3_copies_only_pieces_that_every_service_takes(void **state)
{
    static const struct {
        struct extent extents[3];
        size_t count;
        bool can_copy;
    } cases[] = {
        {{EXTENT(5 * MIB, 5 * MIB), EXTENT(5 * MIB, 5 * MIB), EXTENT(1, 1)}, 3, true},
        {{EXTENT(9 * MIB, 6 * MIB), EXTENT(6 * MIB, 6 * MIB)}, 2, true},
        {{EXTENT(5 * MIB - 1, 5 * MIB - 1), EXTENT(1, 1)}, 2, false},
        {{EXTENT(7 * MIB, 7 * MIB), EXTENT(6 * MIB, 6 * MIB), EXTENT(1, 1)}, 3, false},
        {{EXTENT(6 * MIB, 6 * MIB), EXTENT(7 * MIB, 7 * MIB)}, 2, false},
        {{EXTENT(6 * MIB, 6 * MIB), EXTENT(MIB, 1)}, 2, false},
        {{EXTENT(6 * GIB, 6 * GIB), EXTENT(1, 1)}, 2, false},
    };
    struct fixture *fixture = *state;
    struct bucket *bucket = NULL;
    assert_ok(s3_open(&fixture->runtime, &bucket, &fixture->error), &fixture->error);
    for (size_t index = 0; index < COUNT_OF(cases); index++)
        assert_int_equal(bucket->type->can_copy(bucket, cases[index].extents, cases[index].count),
                         cases[index].can_copy);
    bucket->type->close(bucket);
}

static struct credentials fetched(struct fixture *fixture, enum status expected)
{
    struct credentials credentials = {0};
    struct aws_credentials chain = {&fixture->settings, "us-east-1", NULL};
    assert_status(aws_credentials_fetch(&chain, &credentials, &fixture->error), expected,
                  &fixture->error);
    return credentials;
}

static void the_first_source_that_is_configured_wins(void **state)
{
    struct fixture *fixture = *state;
    fetched(fixture, STATUS_DENIED);
    assert_contains(fixture->error.message, "no credentials: set AWS_ACCESS_KEY_ID");

    fixture_set(fixture, SETTING_AWS_CONTAINER_CREDENTIALS_FULL_URI, "http://127.0.0.1:1/keys");
    fixture_set(fixture, SETTING_AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE, fixture->folder);
    fetched(fixture, STATUS_INVALID);
    assert_contains(fixture->error.message, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");

    give_file(fixture, SETTING_AWS_CONFIG_FILE,
              "[default]\naws_access_key_id=config\naws_secret_access_key=s");
    assert_string_equal(fetched(fixture, STATUS_OK).id, "config");
    give_file(fixture, SETTING_AWS_SHARED_CREDENTIALS_FILE,
              "[default]\naws_access_key_id=shared\naws_secret_access_key=s");
    assert_string_equal(fetched(fixture, STATUS_OK).id, "shared");

    give_file(fixture, SETTING_AWS_WEB_IDENTITY_TOKEN_FILE, "token");
    fetched(fixture, STATUS_INVALID);
    assert_contains(fixture->error.message, "needs AWS_ROLE_ARN");

    fixture_set(fixture, SETTING_AWS_ACCESS_KEY_ID, "environment");
    fixture_set(fixture, SETTING_AWS_SECRET_ACCESS_KEY, "s");
    assert_string_equal(fetched(fixture, STATUS_OK).id, "environment");
}

static void a_profile_is_read_as_people_write_it(void **state)
{
    struct fixture *fixture = *state;
    fixture_set(fixture, SETTING_AWS_PROFILE, "ci");
    give_file(fixture, SETTING_AWS_SHARED_CREDENTIALS_FILE,
              "\xEF\xBB\xBF[ ci ] ; for the cache\r\n# aws_access_key_id = old\r\n"
              "AWS_ACCESS_KEY_ID = new \r\n\r\naws_secret_access_key=a=b#c\r\n"
              "aws_session_token\t= t\r\n[ci2]\r\naws_access_key_id = other\r\n");
    struct credentials credentials = fetched(fixture, STATUS_OK);
    assert_string_equal(credentials.id, "new");
    assert_string_equal(credentials.secret, "a=b#c");
    assert_string_equal(credentials.token, "t");
    assert_true(credentials.may_end_early);
}

static void a_profile_without_plain_keys_is_refused_by_name(void **state)
{
    static const struct {
        const char *contents, *reason;
    } cases[] = {
        {"[profile other]\naws_access_key_id=a\naws_secret_access_key=b", "has keys for ci"},
        {"[profile ci]\naws_access_key_id=a", "needs both"},
        {"[profile ci]\nrole_arn=r\nsource_profile=default", "uses role_arn"},
        {"[profile ci]\naws_access_key_id=a\rb\naws_secret_access_key=b", "control character"},
    };
    struct fixture *fixture = *state;
    fixture_set(fixture, SETTING_AWS_PROFILE, "ci");
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        give_file(fixture, SETTING_AWS_CONFIG_FILE, cases[index].contents);
        fetched(fixture, STATUS_INVALID);
        assert_contains(fixture->error.message, cases[index].reason);
    }
}

/* Only the text of the address is made: nothing is sent to any of these. */
static void keys_never_cross_a_network_in_the_clear(void **state)
{
    static const struct {
        const char *url;
        enum status status;
    } cases[] = {
        {"http://169.254.170.23/v1/credentials", STATUS_OK},
        {"http://[fd00:ec2::23]/v1/credentials", STATUS_OK},
        {"http://127.0.0.9:80/keys?id=1", STATUS_OK},
        {"https://agent.example/keys", STATUS_OK},
        {"http://agent.example/keys", STATUS_INVALID},
        {"http://127.0.0.1.example/keys", STATUS_INVALID},
        {"http://localhost@agent.example/keys", STATUS_INVALID},
    };
    struct fixture *fixture = *state;
    char space[128];
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct buffer url = buffer_over(space, sizeof space);
        fixture_set(fixture, SETTING_AWS_CONTAINER_CREDENTIALS_FULL_URI, cases[index].url);
        assert_status(aws_container_url(&fixture->settings, &url, &fixture->error),
                      cases[index].status, &fixture->error);
        assert_string_equal(space, cases[index].url);
    }
    struct buffer url = buffer_over(space, sizeof space);
    fixture_set(fixture, SETTING_AWS_CONTAINER_CREDENTIALS_RELATIVE_URI, "/v2/credentials/id");
    assert_ok(aws_container_url(&fixture->settings, &url, &fixture->error), &fixture->error);
    assert_string_equal(space, "http://169.254.170.2/v2/credentials/id");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, fixture_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(amazon_gets_the_bucket_in_the_host_unless_it_has_a_dot),
        TEST(another_service_gets_the_bucket_in_the_path_unless_told_otherwise),
        TEST(a_bad_endpoint_region_or_bucket_is_named),
        TEST(a_bad_google_key_is_named_and_never_shown),
        TEST(an_azure_account_is_read_as_people_write_it),
        TEST(a_bad_azure_account_is_named_and_never_shown),
        TEST(s3_copies_only_pieces_that_every_service_takes),
        TEST(the_first_source_that_is_configured_wins),
        TEST(a_profile_is_read_as_people_write_it),
        TEST(a_profile_without_plain_keys_is_refused_by_name),
        TEST(keys_never_cross_a_network_in_the_clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
