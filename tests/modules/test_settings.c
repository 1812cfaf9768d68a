#include "base/files.h"
#include "base/text.h"
#include "support/fixture.h"

#include <limits.h>

#define VARIABLES(...) ((const char *[]){__VA_ARGS__, NULL})

static enum status load(struct fixture *fixture, const char *const *environment, char **arguments)
{
    settings_free(&fixture->settings);
    return settings_load(&fixture->settings, environment, arguments, &fixture->error);
}

static void assert_shown(const struct fixture *fixture, enum setting_id id, const char *expected)
{
    char space[PATH_MAX];
    struct buffer text = buffer_over(space, sizeof space);
    settings_append_value(&fixture->settings, id, &text);
    assert_string_equal(space, expected);
}

static void nothing_is_required_and_empty_is_unset(void **state)
{
    struct fixture *fixture = *state;
    const struct settings *settings = &fixture->settings;
    assert_ok(load(fixture, VARIABLES("PORT=", "HOST= \r", "DEBUG=", "PORTAL=x"), NULL),
              &fixture->error);
    assert_string_equal(settings->host, "127.0.0.1");
    assert_int_equal(settings->port, 3000);
    assert_string_equal(settings->storage_filesystem_path, ".data/storage");
    assert_string_equal(settings->db_sqlite_path, ".data/catalog.sqlite");
    assert_true(settings->l2_enabled && !settings->debug && !settings->valkey_url);
    for (size_t id = 0; id < SETTING_COUNT; id++)
        assert_false(settings->given[id]);
}

static void values_are_taken_as_people_write_them(void **state)
{
    static const struct {
        enum setting_id id;
        const char *written, *meant;
    } cases[] = {
        {SETTING_CACHE_MAX_SIZE_BYTES, "1.073741824e+11", "107374182400"},
        {SETTING_CACHE_MAX_SIZE_BYTES, "500GiB", "536870912000"},
        {SETTING_CACHE_MAX_SIZE_BYTES, "2TB", "2000000000000"},
        {SETTING_CACHE_MAX_SIZE_BYTES, "1.1 gb", "1100000000"},
        {SETTING_CACHE_MAX_SIZE_BYTES, "10Gi", "10737418240"},
        {SETTING_CACHE_MAX_SIZE_BYTES, "512B", "512"},
        {SETTING_PORT, " 08080\r\n", "8080"},
        {SETTING_CACHE_CLEANUP_OLDER_THAN_DAYS, ".5", "0.5"},
        {SETTING_ALLOW_OVERWRITE, "Yes", "true"},
        {SETTING_L2_ENABLED, "FALSE", "false"},
        {SETTING_DEBUG, "app:*", "true"},
        {SETTING_DEBUG, "False", "false"},
        {SETTING_DEBUG, "0", "false"},
        {SETTING_DEBUG, "off", "false"},
        {SETTING_DEBUG, "disabled", "false"},
        {SETTING_DB_DRIVER, "\"Postgres\"", "postgres"},
        {SETTING_API_BASE_URL, "HTTPS://cache.test/Path//", "https://cache.test/Path"},
        {SETTING_ACTIONS_TOKEN_JWKS_URL, "https://issuer.test/keys/", "https://issuer.test/keys/"},
        {SETTING_AWS_CONTAINER_CREDENTIALS_FULL_URI, "http://agent.test/secret-id", "(hidden)"},
        {SETTING_AWS_ENDPOINT_URL, "http://me:p@cache.test:9", "http://(hidden)@cache.test:9"},
        {SETTING_VALKEY_URL, "valkey://:password@cache.test", "(hidden)"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        fixture_set(*state, cases[index].id, cases[index].written);
        assert_shown(*state, cases[index].id, cases[index].meant);
    }
}

static void a_bad_value_or_a_conflict_names_its_cause(void **state)
{
    static const struct {
        const char *environment[4];
        enum status expected;
        const char *message;
    } cases[] = {
        {{"PORT=65536"}, STATUS_INVALID, "PORT: '65536' is not from 0 to 65535"},
        {{"PORT=80.5"}, STATUS_INVALID, "whole number"},
        {{"PORT=0x50"}, STATUS_INVALID, "whole number"},
        {{"PORT=tcp://10.0.0.1:80"}, STATUS_INVALID, "enableServiceLinks"},
        {{"PORT=3.000"}, STATUS_INVALID, "thousands"},
        {{"DATA_DIR=/data #volume"}, STATUS_INVALID, "DATA_DIR: a comment follows"},
        {{"MANAGEMENT_API_KEY=abc # for the dashboard"}, STATUS_INVALID, "a comment follows"},
        {{"MANAGEMENT_API_KEY=${CACHE_KEY}"}, STATUS_INVALID, "not expanded"},
        {{"MANAGEMENT_API_KEY=$(openssl rand -hex 32)"}, STATUS_INVALID, "not expanded"},
        {{"MANAGEMENT_API_KEY=<no value>"}, STATUS_INVALID, "template"},
        {{"VALKEY_URL=valkey://:$(PASSWORD)@valkey"}, STATUS_INVALID, "not expanded"},
        {{"DATA_DIR=$HOME/cache"}, STATUS_INVALID, "not expanded"},
        {{"DATA_DIR=~/cache"}, STATUS_INVALID, "whole path"},
        {{"DATA_DIR=“/data”"}, STATUS_INVALID, "curly quote"},
        {{"DATA_DIR=\"/data"}, STATUS_INVALID, "stray"},
        {{"DATA_DIR==/data"}, STATUS_INVALID, "second ="},
        {{"DEBUG=false # quiet"}, STATUS_INVALID, "DEBUG: a comment follows"},
        {{"DEBUG=${DEBUG:-false}"}, STATUS_INVALID, "not expanded"},
        {{"MANAGEMENT_API_KEY=${key}"}, STATUS_INVALID, "not expanded"},
        {{"MANAGEMENT_API_KEY=$CACHE_KEY_2"}, STATUS_INVALID, "not expanded"},
        {{"MANAGEMENT_API_KEY=${{ secrets.KEY }}"}, STATUS_INVALID, "not expanded"},
        {{"MANAGEMENT_API_KEY=<your key>"}, STATUS_INVALID, "placeholder"},
        {{"MANAGEMENT_API_KEY=/run/secrets/key"}, STATUS_INVALID, "followed by _FILE"},
        {{"DATA_DIR=~"}, STATUS_INVALID, "whole path"},
        {{"DATA_DIR=$home/cache"}, STATUS_INVALID, "not expanded"},
        {{"DATA_DIR=./cache:/data"}, STATUS_INVALID, "after the colon"},
        {{"DATA_DIR=C:\\cache"}, STATUS_INVALID, "as the server sees it"},
        {{"STORAGE_FILESYSTEM_PATH=s3://bucket"}, STATUS_INVALID, "STORAGE_DRIVER"},
        {{"DB_SQLITE_PATH=sqlite:///data/cache.db"}, STATUS_INVALID, "plain path"},
        {{"DB_SQLITE_PATH=:memory:"}, STATUS_INVALID, "plain path"},
        {{"TLS_KEY_FILE=-----BEGIN PRIVATE KEY-----"}, STATUS_INVALID, "not what is in it"},
        {{"STORAGE_GCS_SERVICE_ACCOUNT_KEY={\"type\":1}"}, STATUS_INVALID, "not what is in it"},
        {{"HOST=3000"}, STATUS_INVALID, "goes in PORT"},
        {{"PORT=8080:3000"}, STATUS_INVALID, "one number"},
        {{"DB_POSTGRES_HOST=database:5432"}, STATUS_INVALID, "DB_POSTGRES_PORT"},
        {{"ACTIONS_TOKEN_ISSUER=token.actions.example.test"}, STATUS_INVALID, "https://"},
        {{"CACHE_MAX_SIZE_BYTES=0"}, STATUS_INVALID, "leave it unset"},
        {{"CACHE_MAX_SIZE_BYTES=500"}, STATUS_INVALID, "needs a unit"},
        {{"CACHE_MAX_SIZE_BYTES=-1"}, STATUS_INVALID, "CACHE_MAX_SIZE_BYTES"},
        {{"CACHE_MAX_SIZE_BYTES=1e99999"}, STATUS_INVALID, "CACHE_MAX_SIZE_BYTES"},
        {{"CACHE_MAX_SIZE_BYTES=10 gigs"}, STATUS_INVALID, "500GiB"},
        {{"CACHE_CLEANUP_OLDER_THAN_DAYS=nan"}, STATUS_INVALID, "not a number"},
        {{"ORPHANED_STORAGE_GRACE_PERIOD_HOURS=0.5"}, STATUS_INVALID, "from 1"},
        {{"ALLOW_OVERWRITE=maybe"}, STATUS_INVALID, "neither true nor false"},
        {{"DB_DRIVER=mysql"}, STATUS_INVALID, "sqlite, postgres"},
        {{"STORAGE_DRIVER=azure"}, STATUS_INVALID, "filesystem, s3, gcs, azblob"},
        {{"STORAGE_AZBLOB_CONTAINER=a"}, STATUS_CONFLICT, "STORAGE_DRIVER=azblob"},
        {{"STORAGE_DRIVER=azblob"}, STATUS_CONFLICT, "STORAGE_AZBLOB_CONTAINER"},
        {{"STORAGE_DRIVER=azblob", "STORAGE_AZBLOB_CONTAINER=a"},
         STATUS_CONFLICT,
         "STORAGE_AZBLOB_ACCOUNT"},
        {{"API_BASE_URL=cache.test:3000"}, STATUS_INVALID, "http://"},
        {{"API_BASE_URL=http://"}, STATUS_INVALID, "malformed"},
        {{"API_BASE_URL=http://cache.test/?a=1"}, STATUS_INVALID, "no ? or #"},
        {{"MANAGEMENT_API_KEY=two\nlines"}, STATUS_INVALID, "one line"},
        {{"VALKEY_URL_FILE=/dev/null"}, STATUS_INVALID, "VALKEY_URL_FILE: /dev/null is empty"},
        {{"VALKEY_URL_FILE=/dev/null/x"}, STATUS_INVALID, "VALKEY_URL_FILE: cannot open"},
        {{"VALKEY_URL=a", "VALKEY_URL_FILE=b"}, STATUS_CONFLICT, "only one"},
        {{"DB_POSTGRES_URL=a"}, STATUS_CONFLICT, "DB_DRIVER=postgres"},
        {{"STORAGE_S3_BUCKET=a"}, STATUS_CONFLICT, "STORAGE_DRIVER=s3"},
        {{"STORAGE_GCS_BUCKET=a"}, STATUS_CONFLICT, "STORAGE_DRIVER=gcs"},
        {{"DB_DRIVER=postgres"}, STATUS_CONFLICT, "needs DB_POSTGRES_URL"},
        {{"DB_DRIVER=postgres", "DB_POSTGRES_URL=a", "DB_POSTGRES_USER=b"},
         STATUS_CONFLICT,
         "either"},
        {{"STORAGE_DRIVER=s3"}, STATUS_CONFLICT, "STORAGE_S3_BUCKET"},
        {{"ENABLE_DIRECT_DOWNLOADS=1"}, STATUS_CONFLICT, "needs a bucket"},
        {{"ENABLE_DIRECT_DOWNLOADS=1", "SKIP_TOKEN_VALIDATION=1"}, STATUS_CONFLICT, "SKIP_TOKEN"},
        {{"TLS_KEY_FILE=a"}, STATUS_CONFLICT, "TLS_CERT_FILE"},
        {{"MANAGEMENT_PORT=3000"}, STATUS_CONFLICT, "same as PORT"},
    };
    struct fixture *fixture = *state;
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_status(load(fixture, cases[index].environment, NULL), cases[index].expected,
                      &fixture->error);
        assert_contains(fixture->error.message, cases[index].message);
    }
}

static void a_password_may_hold_any_punctuation(void **state)
{
    struct fixture *fixture = *state;
    assert_ok(load(fixture, VARIABLES("MANAGEMENT_API_KEY==a$(b)${c} #d'"), NULL), &fixture->error);
    assert_string_equal(fixture->settings.management_api_key, "=a$(b)${c} #d'");
}

static void a_sound_value_is_not_taken_for_a_mistake(void **state)
{
    static const char *const variables[] = {
        "DEBUG=app:*",
        "HOST=::1",
        "HOST=fe80::1:80",
        "DATA_DIR=/mnt/disk:1/my cache",
        "RULES_FILE=/run/secrets/rules",
        "AWS_CONFIG_FILE=~/.aws/config",
        "MANAGEMENT_API_KEY=$2y$10$N9qo8uLOickgx2ZMRZoMye",
    };
    struct fixture *fixture = *state;
    for (size_t index = 0; index < COUNT_OF(variables); index++)
        assert_ok(load(fixture, VARIABLES(variables[index]), NULL), &fixture->error);
}

static void flags_override_variables_and_leave_other_arguments(void **state)
{
    struct fixture *fixture = *state;
    const struct settings *settings = &fixture->settings;
    char *arguments[] = {"--port",       "81",         "--allow-overwrite",  "token",
                         "--data-dir=d", "--portable", "--l2-enabled=false", NULL};
    assert_ok(load(fixture, VARIABLES("PORT=bad", "HOST=::1"), arguments), &fixture->error);
    assert_true(settings->port == 81 && settings->allow_overwrite && !settings->l2_enabled);
    assert_string_equal(settings->host, "::1");
    assert_string_equal(settings->db_sqlite_path, "d/catalog.sqlite");
    assert_string_equal(arguments[0], "token");
    assert_string_equal(arguments[1], "--portable");
    assert_null(arguments[2]);

    assert_int_equal(load(fixture, NULL, (char *[]){"--host", "--debug", NULL}), STATUS_INVALID);
    assert_string_equal(fixture->error.message, "--host needs a value");
}

static void a_secret_may_be_in_a_file(void **state)
{
    struct fixture *fixture = *state;
    char variable[PATH_MAX];
    text_format(variable, sizeof variable, "MANAGEMENT_API_KEY_FILE=%s/key", fixture->folder);
    char *path = strchr(variable, '=') + 1;
    assert_ok(file_replace(path, bytes_of_text("sesame\r\n"), 0600, &fixture->error),
              &fixture->error);
    assert_ok(load(fixture, VARIABLES(variable), (char *[]){"--valkey-url-file", path, NULL}),
              &fixture->error);
    assert_string_equal(fixture->settings.management_api_key, "sesame");
    assert_string_equal(fixture->settings.valkey_url, "sesame");
}

static void the_name_of_a_secrets_file_is_taken_as_people_write_it(void **state)
{
    struct fixture *fixture = *state;
    char text[PATH_MAX];
    text_format(text, sizeof text, "%s/url", fixture->folder);
    assert_ok(file_replace(text, bytes_of_text("sesame"), 0600, &fixture->error), &fixture->error);
    text_format(text, sizeof text, "VALKEY_URL_FILE=\"%s/url\"\r", fixture->folder);
    assert_ok(load(fixture,
                   VARIABLES(text, "VALKEY_URL=\r", "MANAGEMENT_API_KEY=key",
                             "MANAGEMENT_API_KEY_FILE=''"),
                   NULL),
              &fixture->error);
    assert_string_equal(fixture->settings.valkey_url, "sesame");
    assert_string_equal(fixture->settings.management_api_key, "key");
}

static void the_rows_of_a_group_stay_together_and_each_has_help(void **state)
{
    (void)state;
    for (size_t id = 1; id < SETTING_COUNT; id++) {
        const struct setting *setting = &setting_table[id];
        assert_int_equal(setting->help[strlen(setting->help) - 1], '.');
        for (size_t earlier = 0; strcmp(setting[-1].group, setting->group) != 0 && earlier < id;
             earlier++)
            assert_string_not_equal(setting_table[earlier].group, setting->group);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(nothing_is_required_and_empty_is_unset),
        FIXTURE_TEST(values_are_taken_as_people_write_them),
        FIXTURE_TEST(a_bad_value_or_a_conflict_names_its_cause),
        FIXTURE_TEST(a_password_may_hold_any_punctuation),
        FIXTURE_TEST(a_sound_value_is_not_taken_for_a_mistake),
        FIXTURE_TEST(flags_override_variables_and_leave_other_arguments),
        FIXTURE_TEST(a_secret_may_be_in_a_file),
        FIXTURE_TEST(the_name_of_a_secrets_file_is_taken_as_people_write_it),
        FIXTURE_TEST(the_rows_of_a_group_stay_together_and_each_has_help),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
