/* A Valkey that restarts from a snapshot brings back Mode B values whose deletion it has forgotten.
 * So a marker, "<run_id> <time of the flush>", names the run of Valkey in which Mode B was last
 * flushed, and a connection is trusted only once the marker names the run at its other end.
 *
 * 1. Only this thread connects, and it withdraws its trust before it does.
 * 2. Of the replicas that find another run in the marker, the one that wins the lock flushes and
 *    writes the marker. The others look again at their next step.
 * 3. The lock's name holds the run_id, so a lock restored from a snapshot blocks nobody.
 * 4. A Valkey that gives no run_id is never trusted, and is asked again only on a new connection.
 */
#include "cache/valkey_monitor.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/worker.h"
#include "cache/policy.h"

#include <stdlib.h>

enum {
    STEP_PERIOD_MS = 250,
    PING_PERIOD_MS = SECOND_MS,
    MARKER_RENEWAL_MS = MINUTE_MS,
    MARKER_LIFETIME_MS = 20 * HOUR_MS, /* under a day, even with jitter */
    FLUSH_LOCK_MS = 30 * SECOND_MS,
    KEYS_PER_SCAN = 500,
    RUN_ID_BYTES = 64,
    CURSOR_BYTES = 32,
};

#define NO_RUN_ID \
    "its INFO has no run_id, so a restart that brings back old values could not be noticed"

enum reported {
    REPORTED_NOTHING,
    REPORTED_NO_CONNECTION,
    REPORTED_NO_RUN_ID,
};

struct valkey_monitor {
    const struct runtime *runtime;
    struct valkey *valkey;
    const char *prefix;
    struct worker *worker;

    atomic_bool has_tried;
    atomic_bool is_trusted;
    atomic_bool lacks_run_id;
    _Atomic int64_t flushes;
    _Atomic int64_t flushed_at;

    /* Used only by the worker's thread. */
    char run_id[RUN_ID_BYTES];
    char locked_run_id[RUN_ID_BYTES]; /* a flush that was cut short goes on under the same lock */
    int64_t pinged_at;
    int64_t marked_at;
    enum reported reported;
};

static bool write_marker(struct valkey_monitor *monitor, int64_t flushed_at)
{
    char marker[2 * RUN_ID_BYTES];

    text_format(marker, sizeof marker, "%s %lld", monitor->run_id, (long long)flushed_at);
    monitor->marked_at = monotonic_ms();
    return valkey_succeeded(valkey_call(monitor->valkey, "SET %smarker %s PX %lld", monitor->prefix,
                                        marker, (long long)jittered(MARKER_LIFETIME_MS)));
}

static bool marker_names_this_run(struct valkey_monitor *monitor)
{
    redisReply *reply = valkey_call(monitor->valkey, "GET %smarker", monitor->prefix);
    bool is_text = reply && reply->type == REDIS_REPLY_STRING;
    const char *rest = is_text ? text_after(reply->str, monitor->run_id) : NULL;
    int64_t flushed_at;
    bool matches = rest && rest[0] == ' ' && parse_count(rest + 1, &flushed_at);

    if (matches)
        monitor->flushed_at = flushed_at;
    freeReplyObject(reply);
    return matches;
}

/* Deletes one SCAN page of a namespace, and advances the cursor. */
static bool delete_some(struct valkey_monitor *monitor, const char *name, char cursor[CURSOR_BYTES])
{
    redisReply *reply = valkey_call(monitor->valkey, "SCAN %s MATCH %s%s:* COUNT %d", cursor,
                                    monitor->prefix, name, KEYS_PER_SCAN);
    bool moved = reply && reply->elements == 2 && reply->element[0]->type == REDIS_REPLY_STRING &&
                 valkey_delete(monitor->valkey, reply->element[1]) &&
                 text_copy(cursor, CURSOR_BYTES, reply->element[0]->str);

    freeReplyObject(reply);
    return moved;
}

static bool delete_mode_b(struct valkey_monitor *monitor)
{
    for (size_t index = 0; index < CACHE_NAMESPACE_COUNT; index++) {
        char cursor[CURSOR_BYTES] = "0";

        if (cache_policies[index].mode == MODE_A)
            continue;
        do {
            if (!delete_some(monitor, cache_policies[index].name, cursor))
                return false;
        } while (strcmp(cursor, "0") != 0);
    }
    return true;
}

static bool win_flush_lock(struct valkey_monitor *monitor)
{
    redisReply *reply = valkey_call(monitor->valkey, "SET %sflush:%s 1 NX PX %lld", monitor->prefix,
                                    monitor->run_id, (long long)jittered(FLUSH_LOCK_MS));

    if (reply && reply->type == REDIS_REPLY_STATUS)
        text_copy(monitor->locked_run_id, sizeof monitor->locked_run_id, monitor->run_id);
    freeReplyObject(reply);
    return strcmp(monitor->locked_run_id, monitor->run_id) == 0;
}

static bool flush(struct valkey_monitor *monitor)
{
    int64_t now = clock_now(monitor->runtime->clock);

    if (!win_flush_lock(monitor) || !delete_mode_b(monitor) || !write_marker(monitor, now))
        return false;
    monitor->flushed_at = now;
    monitor->flushes++;
    log_event(monitor->runtime->log, LOG_INFO,
              "Valkey is new or has restarted, so its cached lookups were dropped",
              LOG_TEXT("run_id", monitor->run_id));
    return true;
}

static bool establish_trust(struct valkey_monitor *monitor)
{
    redisReply *info = valkey_call(monitor->valkey, "INFO server");

    valkey_info_field(info, "run_id", monitor->run_id, sizeof monitor->run_id);
    monitor->lacks_run_id = info && !monitor->run_id[0];
    freeReplyObject(info);
    if (!monitor->run_id[0])
        return false;
    if (!marker_names_this_run(monitor))
        return flush(monitor);
    write_marker(monitor, monitor->flushed_at);
    return true;
}

/* Finds a dead connection before a request does, and keeps the marker from expiring. */
static void maintain(struct valkey_monitor *monitor)
{
    int64_t now = monotonic_ms();

    if (monitor->is_trusted && now - monitor->marked_at >= MARKER_RENEWAL_MS) {
        write_marker(monitor, monitor->flushed_at);
    } else if (now - monitor->pinged_at >= PING_PERIOD_MS) {
        monitor->pinged_at = now;
        valkey_succeeded(valkey_call(monitor->valkey, "PING"));
    }
}

static void report(struct valkey_monitor *monitor)
{
    struct log *log = monitor->runtime->log;
    bool is_up = valkey_monitor_trusts_valkey(monitor);

    metric_set(monitor->runtime->metrics, METRIC_L2_UP, is_up);
    if (is_up && monitor->reported != REPORTED_NOTHING) {
        monitor->reported = REPORTED_NOTHING;
        log_message(log, LOG_INFO, "Valkey is back in use");
    } else if (!valkey_is_connected(monitor->valkey) && monitor->reported == REPORTED_NOTHING) {
        monitor->reported = REPORTED_NO_CONNECTION;
        log_message(log, LOG_WARNING, "doing without Valkey: %s",
                    valkey_last_problem(monitor->valkey).message);
    } else if (monitor->lacks_run_id && monitor->reported != REPORTED_NO_RUN_ID) {
        monitor->reported = REPORTED_NO_RUN_ID;
        log_message(log, LOG_WARNING, "doing without Valkey: " NO_RUN_ID);
    }
}

static bool step(void *context)
{
    struct valkey_monitor *monitor = context;

    if (!valkey_is_connected(monitor->valkey)) {
        monitor->is_trusted = false;
        monitor->lacks_run_id = false;
        if (monitor->has_tried)
            report(monitor);
        valkey_connect(monitor->valkey);
        monitor->has_tried = true;
    }
    if (monitor->is_trusted || monitor->lacks_run_id)
        maintain(monitor);
    else
        monitor->is_trusted = establish_trust(monitor);
    report(monitor);
    return false;
}

struct valkey_monitor *valkey_monitor_start(const struct runtime *runtime, struct valkey *valkey,
                                            const char *prefix)
{
    struct valkey_monitor *monitor = allocate(sizeof *monitor);

    monitor->runtime = runtime;
    monitor->valkey = valkey;
    monitor->prefix = prefix;
    monitor->worker = worker_start("valkey", step, monitor, STEP_PERIOD_MS);
    return monitor;
}

void valkey_monitor_stop(struct valkey_monitor *monitor)
{
    worker_stop(monitor->worker);
    free(monitor);
}

bool valkey_monitor_trusts_valkey(const struct valkey_monitor *monitor)
{
    return valkey_is_connected(monitor->valkey) && monitor->is_trusted;
}

void valkey_monitor_await_first_attempt(const struct valkey_monitor *monitor)
{
    int64_t deadline = monotonic_ms() + monitor->runtime->settings->valkey_timeout_ms;

    while (!monitor->has_tried && monotonic_ms() < deadline)
        sleep_ms(1);
}

void valkey_monitor_read_statistics(const struct valkey_monitor *monitor,
                                    struct l2_statistics *statistics)
{
    statistics->is_up = valkey_monitor_trusts_valkey(monitor);
    if (!valkey_is_connected(monitor->valkey))
        statistics->problem = valkey_last_problem(monitor->valkey);
    else if (monitor->lacks_run_id)
        error_describe(&statistics->problem, NO_RUN_ID);
    else if (!statistics->is_up)
        error_describe(&statistics->problem,
                       "Valkey restarted, and its cached lookups have not been dropped yet");
    statistics->flushes = monitor->flushes;
    statistics->flushed_at = monitor->flushed_at;
}

void valkey_monitor_reset_statistics(struct valkey_monitor *monitor)
{
    monitor->flushes = 0;
}
