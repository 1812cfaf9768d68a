/* Replays a synthetic month on the real engine, under a stepped clock and with a Storage Budget of
 * one day's writes, and prints how many restores found nothing.
 *
 * The engine has no setting for plain recency. That baseline is the same engine with nothing else
 * to go on: one repository, a new job for each call, and saves that all look like the default
 * branch's. */
#include "base/memory.h"
#include "base/text.h"
#include "engine/background.h"
#include "engine/lookup.h"
#include "engine/refs.h"
#include "engine/upload.h"
#include "month.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define START_MS INT64_C(1800000000000)
#define MAIN "refs/heads/main"

enum {
    NAME_BYTES = 64
};

enum mode {
    PLAIN_RECENCY,
    WITHOUT_WEBHOOKS,
    WITH_WEBHOOKS,
    MODE_COUNT,
};

static const char *const mode_names[MODE_COUNT] = {"recency", "no-webhooks", "webhooks"};

struct share {
    int64_t part;
    int64_t whole;
};

struct replay {
    enum mode mode;
    struct engine *engine;
    struct error error;
    int *lockfiles; /* for each repository, the one on its default branch */
    int *wanted;    /* for each commit, the lockfile that its job must save, or -1 */

    struct share missed;
    struct share missed_in_first; /* the busiest repository, or the monorepo */
    struct share lost_own;        /* builds of a pull request whose last push's entry was gone */
};

/* It points into itself, so it must not be moved. */
struct call {
    struct job job;
    char repository[NAME_BYTES];
    char ref[NAME_BYTES];
    char version[NAME_BYTES];
    char key[NAME_BYTES];
};

static void require_ok(const struct replay *replay, enum status status)
{
    if (status == STATUS_OK)
        return;
    (void)fprintf(stderr, "month-replay: %s\n", replay->error.message);
    _exit(1);
}

static void prepare_call(const struct replay *replay, const struct push *push, const char *cache,
                         int key_number, struct call *call)
{
    bool is_plain = replay->mode == PLAIN_RECENCY;
    text_format(call->repository, NAME_BYTES, "%d", is_plain ? 0 : push->repository);
    text_format(call->ref, NAME_BYTES, is_plain ? "pull-%d" : "refs/pull/%d/merge",
                push->pull_request);
    text_format(call->version, NAME_BYTES, "%s-%d", cache, push->repository);
    text_format(call->key, NAME_BYTES, "%s-%d.", cache, key_number);
    call->job = (struct job){
        .repository = call->repository,
        .scopes = {{push->pull_request ? call->ref : MAIN, true, true}, {MAIN, .readable = true}},
        .scope_count = push->pull_request ? 2 : 1,
        .repository_name = "",
        .run = "",
        .workflow = "",
        .actor = "",
    };
    memcpy(call->job.id.bytes, &push->commit, sizeof push->commit);
}

static void count(struct share *share, bool is_part)
{
    share->part += is_part;
    share->whole++;
}

/* Returns whether it found the very key. */
static bool restore(struct replay *replay, const struct push *push, const char *cache,
                    int key_number)
{
    struct call call;
    struct hit hit;
    prepare_call(replay, push, cache, key_number, &call);
    const struct lookup lookup = {.job = &call.job,
                                  .version = call.version,
                                  .keys = (const char *[]){call.key, cache},
                                  .key_count = 2};
    enum status status = engine_lookup(replay->engine, &lookup, &hit, &replay->error);
    bool is_hit = status == STATUS_OK;
    if (status != STATUS_ABSENT)
        require_ok(replay, status);

    /* A repository's first build misses under any policy. */
    if (!push->is_first || push->pull_request) {
        count(&replay->missed, !is_hit);
        if (push->repository == 0)
            count(&replay->missed_in_first, !is_hit);
    }
    if (push->pull_request && !push->is_first && strcmp(cache, "build") == 0)
        count(&replay->lost_own, !is_hit || strcmp(hit.scope, MAIN) == 0);
    return is_hit && strcmp(hit.key, call.key) == 0;
}

static void save(struct replay *replay, const struct push *push, const char *cache, int key_number,
                 int64_t size)
{
    struct engine *engine = replay->engine;
    struct error *error = &replay->error;
    struct call call;
    prepare_call(replay, push, cache, key_number, &call);
    if (replay->mode == PLAIN_RECENCY) {
        call.job.id.bytes[sizeof call.job.id - 1] = 1;
        call.job.scope_count = 1;
    }

    const struct reservation reservation = {&call.job, call.key, call.version, .size = size};
    struct block_target target = {.kind = BLOCK_WHOLE, .size = size};
    enum status status = engine_reserve(engine, &reservation, &target.upload, error);
    if (status == STATUS_EXISTS)
        return;
    require_ok(replay, status);

    struct block_writer *writer = NULL;
    void *payload = allocate((size_t)size);
    require_ok(replay, engine_begin_block(engine, &target, &writer, error));
    require_ok(replay, block_write(writer, (struct bytes){payload, (size_t)size}, error));
    require_ok(replay, block_commit(writer, error));
    free(payload);
    const struct finalization finalization = {&call.job, upload_number(target.upload),
                                              .size = size};
    require_ok(replay, engine_finalize(engine, &finalization, &(int64_t){0}, error));
}

static void start_job(struct replay *replay, const struct push *push)
{
    int *lockfile_on_main = &replay->lockfiles[push->repository];
    int lockfile = push->lockfile ? push->lockfile : *lockfile_on_main;
    if (!push->pull_request)
        *lockfile_on_main = lockfile;
    replay->wanted[push->commit] = restore(replay, push, "dependencies", lockfile) ? -1 : lockfile;
    restore(replay, push, "build", push->commit);
}

static void end_job(struct replay *replay, const struct push *push)
{
    if (replay->wanted[push->commit] >= 0)
        save(replay, push, "dependencies", replay->wanted[push->commit], push->dependencies_bytes);
    save(replay, push, "build", push->commit, push->build_bytes);
    if (push->hoards)
        save(replay, push, "hoard", push->commit, push->build_bytes);
}

static void close_pull_request(struct replay *replay, const struct push *push)
{
    struct call call;
    prepare_call(replay, push, "", 0, &call);
    if (replay->mode == WITH_WEBHOOKS)
        require_ok(replay,
                   engine_end_ref(replay->engine, call.repository, call.ref, &replay->error));
}

static void play(struct replay *replay, const struct month *month, struct clock *clock)
{
    static const enum background_task tasks[] = {TASK_CHECK_DATABASE, TASK_FLUSH_ACCESSES,
                                                 TASK_MARK_DEAD, TASK_EVICT, TASK_REAP};
    const struct event *events = (const struct event *)month->events.data;
    for (size_t index = 0; index < month->events.size / sizeof *events; index++) {
        const struct event *event = &events[index];
        clock_advance(clock, START_MS + event->at - clock_now(clock));
        if (event->kind == JOB_STARTS)
            start_job(replay, &event->push);
        else if (event->kind == JOB_ENDS)
            end_job(replay, &event->push);
        else
            close_pull_request(replay, &event->push);
        for (size_t task = 0; task < COUNT_OF(tasks); task++)
            require_ok(replay, engine_run(replay->engine, tasks[task], &(struct progress){0},
                                          &replay->error));
    }
}

static void play_in(const char *folder, struct replay *replay, const struct month *month)
{
    char data_folder[PATH_MAX];
    text_format(data_folder, sizeof data_folder, "DATA_DIR=%s", folder);
    const char *environment[] = {data_folder, "RECORD_LOOKUPS=false", NULL};
    struct settings settings;
    require_ok(replay, settings_load(&settings, environment, NULL, &replay->error));
    settings.cache_max_size_bytes = month->written_bytes / MONTH_DAYS;

    struct clock clock = {.stepped_ms = START_MS};
    struct metrics metrics = {0};
    const struct runtime runtime = {.settings = &settings,
                                    .clock = &clock,
                                    .log = log_open(STDERR_FILENO, LOG_WARNING, false, &clock),
                                    .metrics = &metrics};
    struct catalog *catalog = NULL;
    struct store *store = NULL;
    struct cache *cache = NULL;
    require_ok(replay, catalog_open(&runtime, &catalog, &replay->error));
    require_ok(replay, store_open(&runtime, false, &store, &replay->error));
    require_ok(replay, cache_open(&runtime, "month", &cache, &replay->error));
    require_ok(replay,
               engine_open(&runtime, catalog, store, cache, &replay->engine, &replay->error));

    play(replay, month, &clock);

    engine_close(replay->engine);
    cache_close(cache);
    store_close(store);
    catalog_close(catalog);
    log_close(runtime.log);
    settings_free(&settings);
}

static double percent(struct share share)
{
    return 100.0 * (double)share.part / (double)share.whole;
}

int main(int argument_count, char **arguments)
{
    struct replay replay = {.mode = PLAIN_RECENCY};
    int64_t seed = 0;
    const struct workload *workload = argument_count == 5 ? workload_called(arguments[1]) : NULL;
    while (workload && replay.mode < MODE_COUNT &&
           strcmp(mode_names[replay.mode], arguments[2]) != 0)
        replay.mode++;
    if (!workload || replay.mode == MODE_COUNT || !parse_count(arguments[3], &seed)) {
        (void)fputs("Usage: month-replay WORKLOAD recency|no-webhooks|webhooks SEED EMPTY_FOLDER\n",
                    stderr);
        return 2;
    }

    struct month month = month_make(workload, (uint64_t)seed);
    replay.lockfiles = allocate((size_t)workload->repositories * sizeof(int));
    replay.wanted = allocate((size_t)month.commits * sizeof(int));
    play_in(arguments[4], &replay, &month);
    printf("{\"restores\": %" PRId64 ", \"percent_missed\": %.3f,"
           " \"percent_missed_in_busiest\": %.3f, \"percent_own_entry_gone\": %.3f}\n",
           replay.missed.whole, percent(replay.missed), percent(replay.missed_in_first),
           percent(replay.lost_own));
    free(replay.wanted);
    free(replay.lockfiles);
    buffer_free(&month.events);
    return 0;
}
