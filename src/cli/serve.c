/* Opens the layers from the bottom up, serves until told to stop, and closes them in reverse. */
#include "api/api.h"
#include "base/limits.h"
#include "base/worker.h"
#include "catalog/secrets.h"
#include "cli/command.h"
#include "cli/start_up.h"
#include "engine/rules.h"
#include "engine/secrets.h"

#include <malloc.h>
#include <signal.h>
#include <unistd.h>

enum {
    /* For the threads of many connections, glibc would make eight a core, and each keeps memory. */
    MALLOC_ARENAS = 4,
    /* Left alone, glibc raises both to suit the largest report, and then keeps its memory. */
    MALLOC_MAPPED_BYTES = 1 * MIB,
    MALLOC_KEPT_BYTES = 2 * MIB,
    WATCH_PERIOD_MS = 50,
    /* For closing the layers, once requests have had their time. */
    CLOSING_SECONDS = 5,
};

struct stop_deadline {
    struct log *log;
    int64_t monotonic_ms;
};

struct layers {
    struct catalog *catalog;
    struct store *store;
    struct cache *cache;
    struct services services;
    struct api *api;
};

/* Call it before any thread starts, so that all leave these signals to sigwait. */
static void prepare_process(sigset_t *awaited)
{
    sigemptyset(awaited);
    sigaddset(awaited, SIGHUP);
    sigaddset(awaited, SIGINT);
    sigaddset(awaited, SIGTERM);
    pthread_sigmask(SIG_BLOCK, awaited, NULL);
    /* A closed connection and a file past its size limit are errors of one request. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    mallopt(M_MMAP_THRESHOLD, MALLOC_MAPPED_BYTES);
    mallopt(M_TRIM_THRESHOLD, MALLOC_KEPT_BYTES);
}

/* Start-up may wait long for the database. It has taken no request, so it can exit at once. */
static bool exit_if_signalled(void *log)
{
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM)) {
        log_message(log, LOG_WARNING, "stopped while starting");
        _exit(0);
    }
    return false;
}

/* A thread that waits for a hung peer cannot be interrupted. Exiting is as safe as kill -9. */
static bool exit_if_late(void *context)
{
    const struct stop_deadline *deadline = context;
    if (monotonic_ms() >= deadline->monotonic_ms) {
        log_message(deadline->log, LOG_WARNING, "stopped while still waiting for a dependency");
        _exit(0);
    }
    return false;
}

static enum status open_layers(const struct runtime *runtime, struct layers *layers,
                               struct error *error)
{
    enum status status = catalog_open(runtime, &layers->catalog, error);
    if (status != STATUS_OK)
        return status;
    const struct installation *installation = catalog_installation(layers->catalog);
    struct services *services = &layers->services;
    services->runtime = runtime;

    status = store_open(runtime, catalog_is_shared(layers->catalog), &layers->store, error);
    if (status == STATUS_OK)
        status = cache_open(runtime, installation->id, &layers->cache, error);
    if (status == STATUS_OK) {
        status = engine_open(runtime, layers->catalog, layers->store, layers->cache,
                             &services->engine, error);
    }
    if (status == STATUS_OK)
        services->auth = auth_open(runtime, layers->cache, catalog_keyring(layers->catalog));
    return status == STATUS_OK ? api_open(services, &layers->api, error) : status;
}

static void close_layers(struct layers *layers)
{
    api_close(layers->api);
    auth_close(layers->services.auth);
    if (layers->services.engine)
        engine_close(layers->services.engine);
    cache_close(layers->cache);
    if (layers->store)
        store_close(layers->store);
    if (layers->catalog)
        catalog_close(layers->catalog);
}

static void serve_until_stopped(const struct layers *layers, const sigset_t *awaited)
{
    struct log *log = layers->services.runtime->log;
    engine_publish_management_key(layers->services.engine);
    engine_start(layers->services.engine);
    api_serve(layers->api);

    int received = 0;
    while (sigwait(awaited, &received) == 0 && received == SIGHUP) {
        api_reload(layers->api);
        engine_reload_rules(layers->services.engine);
    }
    log_event(log, LOG_INFO, "stopping",
              LOG_TEXT("signal", received == SIGINT ? "SIGINT" : "SIGTERM"));
}

static void stop_in_time(const struct runtime *runtime, struct layers *layers)
{
    int64_t seconds = runtime->settings->shutdown_delay_seconds +
                      runtime->settings->shutdown_timeout_seconds + CLOSING_SECONDS;
    struct stop_deadline deadline = {runtime->log, monotonic_ms() + seconds * SECOND_MS};
    struct worker *watcher =
        worker_start("stop deadline", exit_if_late, &deadline, WATCH_PERIOD_MS);
    api_drain(layers->api);
    close_layers(layers);
    worker_stop(watcher);
    log_message(runtime->log, LOG_INFO, "stopped");
}

enum status command_serve(const struct settings *settings, int argument_count, char **arguments,
                          struct error *error)
{
    enum status status = options_read(argument_count, arguments, (struct option_reader){0}, error);
    if (status == STATUS_OK)
        status = start_up_check(settings, error);
    if (status != STATUS_OK)
        return status;
    sigset_t awaited;
    prepare_process(&awaited);

    struct clock clock = {0};
    struct metrics metrics = {0};
    struct log *log = log_open(STDERR_FILENO, settings->debug ? LOG_DEBUG : LOG_INFO,
                               strcmp(settings->log_format, "json") == 0, &clock);
    struct runtime runtime = {settings, &clock, log, &metrics};
    start_up_report(&runtime);

    struct layers layers = {0};
    struct worker *watcher = worker_start("signals", exit_if_signalled, log, WATCH_PERIOD_MS);
    status = open_layers(&runtime, &layers, error);
    worker_stop(watcher);
    if (status == STATUS_OK) {
        serve_until_stopped(&layers, &awaited);
        stop_in_time(&runtime, &layers);
    } else {
        close_layers(&layers);
    }
    log_close(log);
    return status;
}
