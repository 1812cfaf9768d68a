/* `check` and `health`: does the server work, seen from here? */
#include "base/clock.h"
#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/local_server.h"
#include "cli/round_trip.h"
#include "cli/server_url.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PAYLOAD_MIB = 8, /* past the body limits that proxies ship with */
    PAYLOAD_BYTES = PAYLOAD_MIB << 20,
    TOKEN_MAX_BYTES = 16 * 1024,
    KEY_BYTES = 64,
    HEALTH_TIMEOUT_MS = 4 * SECOND_MS,
};

struct target {
    struct buffer url;
    bool is_local;
    struct buffer pin;
};

static const struct {
    const char *name;
    enum status (*run)(const struct round_trip *, struct round_trip_times *, struct error *);
} protocols[] = {{"v1", round_trip_v1}, {"v2", round_trip_v2}};

static enum status take_url(void *url, int option, const char *value, struct error *error)
{
    (void)option;
    return server_url_parse("--url", value, url, error);
}

/* Where jobs would reach the server, as far as this machine knows. Otherwise this host's own, as
 * the other subcommands reach it. */
static enum status find_server(const struct settings *settings, struct target *target,
                               struct error *error)
{
    const char *of_runner = getenv("ACTIONS_CACHED_URL");
    if (of_runner && *of_runner)
        return server_url_parse("ACTIONS_CACHED_URL", of_runner, &target->url, error);
    if (settings->api_base_url)
        return server_url_parse("API_BASE_URL", settings->api_base_url, &target->url, error);
    target->is_local = true;
    local_server_url(settings, &target->url);
    buffer_append_text(&target->url, "/");
    return local_server_pin(settings, &target->pin, error);
}

static enum status find_token(const struct settings *settings, struct buffer *token,
                              struct error *error)
{
    const char *given = getenv("ACTIONS_RUNTIME_TOKEN");
    if (given && *given) {
        given += strspn(given, " \t\r\n");
        buffer_append(token, given, strcspn(given, " \t\r\n"));
        return token->overflowed ? fail(error, STATUS_INVALID, "ACTIONS_RUNTIME_TOKEN is too long")
                                 : STATUS_OK;
    }

    struct token_request order = {.repository = "actions-cached-check", .lifetime_ms = HOUR_MS};
    enum status status = management_mint(settings, &order, token, error);
    if (status != STATUS_OK) {
        error_describe(error,
                       "%s\nAway from the server's host, set ACTIONS_RUNTIME_TOKEN to what "
                       "`actions-cached token --repository check` prints there.",
                       error->message);
    }
    return status;
}

static double megabytes_per_second(int64_t elapsed_us)
{
    return (double)PAYLOAD_BYTES / (double)elapsed_us;
}

static bool check_protocol(size_t index, struct round_trip trip)
{
    char key[KEY_BYTES];
    text_format(key, sizeof key, "check-%s-%016llx", protocols[index].name,
                (unsigned long long)random_below(UINT64_MAX));
    trip.key = key;

    struct round_trip_times times;
    struct error error;
    if (protocols[index].run(&trip, &times, &error) != STATUS_OK) {
        fprintf(stderr, "%s: %s\n", protocols[index].name, error.message);
        return false;
    }
    printf("%s: saved %d MiB at %.1f MB/s, restored at %.1f MB/s\n", protocols[index].name,
           PAYLOAD_MIB, megabytes_per_second(times.save_us),
           megabytes_per_second(times.restore_us));
    return true;
}

static enum status check_protocols(const struct target *target, const char *token,
                                   struct error *error)
{
    const char *url = buffer_text(&target->url);
    void *payload = allocate(PAYLOAD_BYTES);
    struct round_trip trip = {.client = http_client_open(1),
                              .base_url = url,
                              .is_local = target->is_local,
                              .pinned_key = target->pin.data,
                              .token = token,
                              .payload = {payload, PAYLOAD_BYTES}};
    bool passed = true;
    for (size_t index = 0; index < COUNT_OF(protocols); index++) {
        random_fill(payload, PAYLOAD_BYTES);
        passed &= check_protocol(index, trip);
    }
    http_client_close(trip.client);
    free(payload);

    if (!passed)
        return fail(error, STATUS_UNAVAILABLE, "the cache at %s does not work from here", url);
    printf("The cache at %s works from here.\n", url);
    return STATUS_OK;
}

enum status command_check(const struct settings *settings, int argument_count, char **arguments,
                          struct error *error)
{
    static const struct option options[] = {{"url", required_argument, NULL, 'u'}, {0}};
    struct target target = {.url = buffer_with_limit(SERVER_URL_MAX_BYTES),
                            .pin = buffer_with_limit(SIZE_MAX)};
    struct buffer token = buffer_with_limit(TOKEN_MAX_BYTES);
    struct option_reader reader = {options, take_url, &target.url, NULL};
    enum status status = options_read(argument_count, arguments, reader, error);
    if (status == STATUS_OK && target.url.size == 0)
        status = find_server(settings, &target, error);
    if (status == STATUS_OK)
        status = find_token(settings, &token, error);
    if (status == STATUS_OK)
        status = check_protocols(&target, buffer_text(&token), error);
    buffer_free(&token);
    buffer_free(&target.pin);
    buffer_free(&target.url);
    return status;
}

enum status command_health(const struct settings *settings, int argument_count, char **arguments,
                           struct error *error)
{
    struct http_exchange probe = {
        .method = "GET", .url = "/health", .timeout_ms = HEALTH_TIMEOUT_MS};
    struct http_reply reply = {0};
    enum status status = options_read(argument_count, arguments, (struct option_reader){0}, error);
    if (status == STATUS_OK)
        status = local_server_send(settings, &probe, &reply, error);
    if (status == STATUS_OK && reply.status != 200)
        status = fail(error, STATUS_UNAVAILABLE, "/health answered %ld", reply.status);
    if (status == STATUS_OK)
        printf("healthy\n");
    http_reply_free(&reply);
    return status;
}
