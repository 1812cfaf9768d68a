#include "cli/start_up.h"

#include "cli/misnamed.h"
#include "engine/patterns.h"

#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    uint32_t number = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
    return number >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static enum status check_exposure(const struct settings *settings, struct error *error)
{
    struct addrinfo *addresses = NULL;
    int result = getaddrinfo(settings->host, NULL, NULL, &addresses);
    if (result != 0) {
        return fail(
            error, STATUS_INVALID,
            "HOST: '%s' is not an address: %s. Give one such as 0.0.0.0; the port goes in PORT, and the address that runners use in API_BASE_URL",
            settings->host, gai_strerror(result));
    }
    bool is_exposed = false;
    for (const struct addrinfo *next = addresses; next; next = next->ai_next)
        is_exposed |= !is_loopback(next->ai_addr);
    freeaddrinfo(addresses);
    if (is_exposed && !settings->allowed_repositories && !settings->rules_file &&
        !settings->runner_cache_secret && !settings->skip_token_validation) {
        return fail(error, STATUS_CONFLICT,
                    "HOST=%s listens beyond loopback, so ALLOWED_REPOSITORIES must say whose jobs "
                    "may use the cache, such as my-org/*. With none, only the tokens of "
                    "`actions-cached token` work",
                    settings->host);
    }
    return STATUS_OK;
}

enum status start_up_check(const struct settings *settings, struct error *error)
{
    struct pattern_list list = {0};
    enum status status = allow_list_parse(settings->allowed_repositories, &list, error);
    pattern_list_free(&list);
    return status == STATUS_OK ? check_exposure(settings, error) : status;
}

static void log_summary(const struct runtime *runtime)
{
    struct buffer values[SETTING_COUNT];
    struct log_field fields[1 + SETTING_COUNT] = {LOG_TEXT("version", PRODUCT_VERSION)};
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        values[id] = buffer_with_limit(SIZE_MAX);
        if (runtime->settings->given[id] || id == SETTING_DATA_DIR || id == SETTING_DB_DRIVER ||
            id == SETTING_STORAGE_DRIVER)
            settings_append_value(runtime->settings, id, &values[id]);
        fields[1 + id] = LOG_TEXT(setting_table[id].name, values[id].data);
    }
    log_fields(runtime->log, LOG_INFO, "starting", fields, COUNT_OF(fields));
    for (size_t id = 0; id < SETTING_COUNT; id++)
        buffer_free(&values[id]);
}

void start_up_report(const struct runtime *runtime)
{
    const struct settings *settings = runtime->settings;
    const char *allowed = settings->allowed_repositories;
    bool verifies = !settings->skip_token_validation;
    bool on_sqlite = strcmp(settings->db_driver, "sqlite") == 0;
    const struct {
        bool holds;
        enum log_level level;
        const char *message;
    } notes[] = {
        {!verifies, LOG_WARNING,
         "SKIP_TOKEN_VALIDATION is on: anyone who reaches this server can read and write caches"},
        {verifies && !allowed && !settings->rules_file && !settings->runner_cache_secret, LOG_INFO,
         "ALLOWED_REPOSITORIES is unset: only the tokens of `actions-cached token` are admitted"},
        {verifies && allow_list_has_star(allowed) &&
             strcmp(settings->actions_token_issuer, GITHUB_ISSUER) == 0,
         LOG_WARNING, "ALLOWED_REPOSITORIES=* admits every repository on github.com"},
        {on_sqlite && (settings->db_postgres_url || settings->db_postgres_host), LOG_WARNING,
         "the DB_POSTGRES_ settings are ignored, since DB_DRIVER is sqlite"},
        {strcmp(settings->storage_driver, "filesystem") == 0 &&
             (settings->storage_s3_bucket || settings->storage_gcs_bucket ||
              settings->storage_azblob_container),
         LOG_WARNING, "the bucket is ignored, since STORAGE_DRIVER is filesystem"},
    };
    log_summary(runtime);
    misnamed_variables_report(runtime, (const char *const *)environ);
    for (size_t index = 0; index < COUNT_OF(notes); index++)
        if (notes[index].holds)
            log_message(runtime->log, notes[index].level, "%s", notes[index].message);
}
