/* Finds each setting among the flags and variables, and checks the settings against each other. */
#include "base/settings.h"

#include "base/files.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/setting_mistakes.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    SECRET_MAX_BYTES = 64 * KIB,
    FLAG_MAX_BYTES = 80,
};

/* What the user wrote for one setting. */
struct source {
    const char *value;
    const char *file;
};

/* Not if NAME_FILE is a setting in its own right, as it is for a file that rotates. */
static bool may_be_in_file(const struct setting *setting)
{
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        const char *rest = text_after(setting_table[id].name, setting->name);
        if (rest && strcmp(rest, "_FILE") == 0)
            return false;
    }
    return setting->kind == KIND_SECRET;
}

static void read_variable(const char *variable, struct source sources[SETTING_COUNT])
{
    for (size_t id = 0; id < SETTING_COUNT; id++) {
        const char *rest = text_after(variable, setting_table[id].name);
        const char *value = rest ? text_after(rest, "=") : NULL;
        const char *file = rest ? text_after(rest, "_FILE=") : NULL;
        if (value && *value)
            sources[id].value = value;
        else if (file && *file && may_be_in_file(&setting_table[id]))
            sources[id].file = file;
    }
}

/* Returns how many arguments spell this setting, which is 0 if they are about something else.
 * Leaves `source` empty if its value is missing. */
static size_t read_flag(const struct setting *setting, char *const *arguments,
                        struct source *source)
{
    char space[FLAG_MAX_BYTES];
    struct buffer flag = buffer_over(space, sizeof space);
    setting_append_flag(setting, &flag);
    const char *rest = text_after(arguments[0], space);
    const char *after_file = rest && may_be_in_file(setting) ? text_after(rest, "-file") : NULL;
    rest = after_file ? after_file : rest;
    if (!rest || (*rest && *rest != '='))
        return 0;
    bool stands_alone = setting->kind == KIND_FLAG || setting->kind == KIND_PRESENCE;
    bool takes_next = !*rest && !stands_alone && arguments[1] && !text_after(arguments[1], "--");
    const char *value = takes_next ? arguments[1] : text_after(rest, "=");
    if (!value && stands_alone)
        value = "true";
    *source = after_file ? (struct source){.file = value} : (struct source){.value = value};
    return takes_next ? 2 : 1;
}

static enum status take_flags(char **arguments, struct source sources[SETTING_COUNT],
                              struct error *error)
{
    char **kept = arguments;
    while (*arguments) {
        size_t taken = 0;
        for (size_t id = 0; id < SETTING_COUNT && taken == 0; id++) {
            taken = read_flag(&setting_table[id], arguments, &sources[id]);
            if (taken > 0 && !sources[id].value && !sources[id].file)
                return fail(error, STATUS_INVALID, "%s needs a value", *arguments);
        }
        if (taken == 0)
            *kept++ = *arguments++;
        arguments += taken;
    }
    *kept = NULL;
    return STATUS_OK;
}

static enum status check_values(const struct source sources[SETTING_COUNT], struct error *error)
{
    const char *values[SETTING_COUNT];
    for (size_t id = 0; id < SETTING_COUNT; id++)
        values[id] = sources[id].value;
    return settings_check_for_mistakes(values, error);
}

static enum status set_from_file(struct settings *settings, enum setting_id id, const char *path,
                                 struct error *error)
{
    const char *name = setting_table[id].name;
    struct buffer secret = buffer_with_limit(SECRET_MAX_BYTES);
    enum status status = file_read(path, &secret, error);
    if (status == STATUS_OK)
        status = settings_set(settings, id, buffer_text(&secret), error);
    buffer_free(&secret);
    if (status != STATUS_OK)
        return fail(error, STATUS_INVALID, "%s_FILE: %s", name, error->message);
    if (!settings->given[id])
        return fail(error, STATUS_INVALID, "%s_FILE: %s is empty", name, path);
    return STATUS_OK;
}

static enum status set_from_source(struct settings *settings, enum setting_id id,
                                   struct source source, struct error *error)
{
    const char *name = setting_table[id].name;
    enum status status = source.value ? settings_set(settings, id, source.value, error) : STATUS_OK;
    if (status != STATUS_OK || !source.file)
        return status;

    char *written = duplicate_text(source.file);
    const char *path = setting_unwrap(written);
    if (*path && settings->given[id])
        status = fail(error, STATUS_CONFLICT, "set only one of %s and %s_FILE", name, name);
    else if (*path)
        status = set_from_file(settings, id, path, error);
    free(written);
    return status;
}

static void set_default(struct settings *settings, enum setting_id id, const char *value)
{
    if (value && !settings->given[id]) {
        struct error error;
        enum status status = settings_set(settings, id, value, &error);
        REQUIRE(status == STATUS_OK);
        settings->given[id] = false;
    }
}

static void set_default_path(struct settings *settings, enum setting_id id, const char *name)
{
    struct buffer path = buffer_with_limit(SIZE_MAX);
    buffer_format(&path, "%s/%s", settings->data_dir, name);
    set_default(settings, id, path.data);
    buffer_free(&path);
}

/* The first given setting whose name starts so, or NULL. */
static const char *first_given(const struct settings *settings, const char *prefix)
{
    for (size_t id = 0; id < SETTING_COUNT; id++)
        if (settings->given[id] && text_after(setting_table[id].name, prefix))
            return setting_table[id].name;
    return NULL;
}

/* Someone who names a database or a bucket must not end up on the local disk unawares. */
static enum status check_drivers_are_chosen(const struct settings *settings, struct error *error)
{
    static const struct {
        const char *prefix;
        enum setting_id driver;
        const char *choice;
    } signs[] = {
        {"DB_POSTGRES_", SETTING_DB_DRIVER, "postgres"},
        {"STORAGE_S3_", SETTING_STORAGE_DRIVER, "s3"},
        {"STORAGE_GCS_", SETTING_STORAGE_DRIVER, "gcs"},
        {"STORAGE_AZBLOB_", SETTING_STORAGE_DRIVER, "azblob"},
    };
    for (size_t index = 0; index < COUNT_OF(signs); index++) {
        const char *name = first_given(settings, signs[index].prefix);
        const char *driver = setting_table[signs[index].driver].name;
        if (name && !settings->given[signs[index].driver]) {
            return fail(error, STATUS_CONFLICT, "%s is set but %s is not: set %s=%s", name, driver,
                        driver, signs[index].choice);
        }
    }
    return STATUS_OK;
}

static enum status check_combinations(const struct settings *settings, struct error *error)
{
    bool on_postgres = strcmp(settings->db_driver, "postgres") == 0;
    bool has_postgres_fields = settings->db_postgres_host || settings->db_postgres_port ||
                               settings->db_postgres_database || settings->db_postgres_user ||
                               settings->db_postgres_password;
    const char *store = settings->storage_driver;
    const struct {
        bool holds;
        const char *message;
    } conflicts[] = {
        {on_postgres && settings->db_postgres_url && has_postgres_fields,
         "set either DB_POSTGRES_URL or DB_POSTGRES_HOST, _PORT, _DATABASE, _USER and _PASSWORD"},
        {on_postgres && !settings->db_postgres_url && !settings->db_postgres_host,
         "DB_DRIVER=postgres needs DB_POSTGRES_URL or DB_POSTGRES_HOST"},
        {strcmp(store, "s3") == 0 && !settings->storage_s3_bucket,
         "STORAGE_DRIVER=s3 needs STORAGE_S3_BUCKET"},
        {strcmp(store, "s3") == 0 &&
             !settings->aws_access_key_id != !settings->aws_secret_access_key,
         "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither"},
        {strcmp(store, "gcs") == 0 && !settings->storage_gcs_bucket,
         "STORAGE_DRIVER=gcs needs STORAGE_GCS_BUCKET"},
        {strcmp(store, "azblob") == 0 && !settings->storage_azblob_container,
         "STORAGE_DRIVER=azblob needs STORAGE_AZBLOB_CONTAINER"},
        {strcmp(store, "azblob") == 0 && !settings->storage_azblob_connection_string &&
             !settings->storage_azblob_account,
         "STORAGE_DRIVER=azblob needs STORAGE_AZBLOB_CONNECTION_STRING or STORAGE_AZBLOB_ACCOUNT"},
        {settings->enable_direct_downloads && settings->skip_token_validation,
         "ENABLE_DIRECT_DOWNLOADS cannot go with SKIP_TOKEN_VALIDATION: anyone could get signed URLs of the bucket"},
        {settings->enable_direct_downloads && strcmp(store, "filesystem") == 0,
         "ENABLE_DIRECT_DOWNLOADS needs a bucket: unset it, or set STORAGE_DRIVER to s3, gcs or azblob"},
        {settings->read_only_api_key_repositories && !settings->read_only_api_key,
         "READ_ONLY_API_KEY_REPOSITORIES needs READ_ONLY_API_KEY"},
        {settings->read_only_api_key && strpbrk(settings->read_only_api_key, "\r\n"),
         "READ_ONLY_API_KEY: the key must be one line"},
        {settings->read_only_api_key && settings->management_api_key &&
             strcmp(settings->read_only_api_key, settings->management_api_key) == 0,
         "READ_ONLY_API_KEY must differ from MANAGEMENT_API_KEY"},
        {!settings->tls_cert_file != !settings->tls_key_file,
         "set both TLS_CERT_FILE and TLS_KEY_FILE, or neither"},
        {settings->management_port && settings->management_port == settings->port,
         "MANAGEMENT_PORT is the same as PORT: leave it unset to share the port"},
    };
    for (size_t index = 0; index < COUNT_OF(conflicts); index++)
        if (conflicts[index].holds)
            return fail(error, STATUS_CONFLICT, "%s", conflicts[index].message);
    return STATUS_OK;
}

enum status settings_load(struct settings *settings, const char *const *environment,
                          char **arguments, struct error *error)
{
    *settings = (struct settings){0};
    struct source sources[SETTING_COUNT] = {0};
    for (; environment && *environment; environment++)
        read_variable(*environment, sources);
    enum status status = arguments ? take_flags(arguments, sources, error) : STATUS_OK;
    if (status == STATUS_OK)
        status = check_values(sources, error);
    for (enum setting_id id = 0; id < SETTING_COUNT && status == STATUS_OK; id++) {
        status = set_from_source(settings, id, sources[id], error);
        set_default(settings, id, setting_table[id].preset);
    }
    if (status != STATUS_OK)
        return status;
    /* It travels in a header, and `openssl rand -base64 64` prints two lines. */
    if (settings->management_api_key && strpbrk(settings->management_api_key, "\r\n"))
        return fail(error, STATUS_INVALID, "MANAGEMENT_API_KEY: the key must be one line");
    set_default_path(settings, SETTING_STORAGE_FILESYSTEM_PATH, "storage");
    set_default_path(settings, SETTING_DB_SQLITE_PATH, "catalog.sqlite");
    status = check_drivers_are_chosen(settings, error);
    return status == STATUS_OK ? check_combinations(settings, error) : status;
}

void settings_free(struct settings *settings)
{
    for (size_t id = 0; id < SETTING_COUNT; id++)
        free(settings->owned[id]);
    *settings = (struct settings){0};
}
