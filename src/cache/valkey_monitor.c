/* A Valkey that restarts from a snapshot brings back Mode B values whose deletion it has forgotten.
 * So a marker, "<run_id> <time of the flush>", names the run of Valkey in which Mode B was last
 * flushed, and a connection is trusted only once the marker names the run at its other end.
 *
 * 1. Only this thread connects, and it withdraws its trust before it does.
 * 2. Of the replicas that find another run in the marker, the one that wins the lock flushes and
 *    writes the marker. The others look again at their next step.
 * 3. The lock's name holds the run_id, so a lock out of a snapshot stands in nobody's way. */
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

struct keeper {
    const struct runtime *runtime;
    struct valkey *valkey;
    const char *prefix;
    struct worker *worker;

    atomic_bool has_tried;
    atomic_bool is_trusted;
    _Atomic int64_t flushes;
    _Atomic int64_t flushed_at;

    /* The worker's own. */
    char run_id[RUN_ID_BYTES];
    char locked_run_id[RUN_ID_BYTES]; /* a flush that was cut short goes on under the same lock */
    int64_t pinged_at;
    int64_t marked_at;
    bool reported_down;
};

static bool write_marker(struct keeper *keeper, int64_t flushed_at)
{
    char marker[2 * RUN_ID_BYTES];

    text_format(marker, sizeof marker, "%s %lld", keeper->run_id, (long long)flushed_at);
    keeper->marked_at = monotonic_ms();
    return valkey_succeeded(valkey_call(keeper->valkey, "SET %smarker %s PX %lld", keeper->prefix,
                                        marker, (long long)jittered(MARKER_LIFETIME_MS)));
}

static bool marker_names_this_run(struct keeper *keeper)
{
    redisReply *reply = valkey_call(keeper->valkey, "GET %smarker", keeper->prefix);
    bool is_text = reply && reply->type == REDIS_REPLY_STRING;
    const char *rest = is_text ? text_after(reply->str, keeper->run_id) : NULL;
    int64_t flushed_at;
    bool matches = rest && rest[0] == ' ' && parse_count(rest + 1, &flushed_at);

    if (matches)
        keeper->flushed_at = flushed_at;
    freeReplyObject(reply);
    return matches;
}

/* Deletes one stretch of a namespace, and moves the cursor on. */
static bool delete_some(struct keeper *keeper, const char *name, char cursor[CURSOR_BYTES])
{
    static const char script[] =
        "local page = redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3]) "
        "for _, key in ipairs(page[2]) do redis.call('DEL', key) end "
        "return page[1]";
    redisReply *reply = valkey_call(keeper->valkey, "EVAL %s 0 %s %s%s:* %d", script, cursor,
                                    keeper->prefix, name, KEYS_PER_SCAN);
    bool moved =
        reply && reply->type == REDIS_REPLY_STRING && text_copy(cursor, CURSOR_BYTES, reply->str);

    freeReplyObject(reply);
    return moved;
}

static bool delete_mode_b(struct keeper *keeper)
{
    for (size_t index = 0; index < CACHE_NAMESPACE_COUNT; index++) {
        char cursor[CURSOR_BYTES] = "0";

        if (cache_policies[index].mode == MODE_A)
            continue;
        do {
            if (!delete_some(keeper, cache_policies[index].name, cursor))
                return false;
        } while (strcmp(cursor, "0") != 0);
    }
    return true;
}

static bool win_flush_lock(struct keeper *keeper)
{
    redisReply *reply = valkey_call(keeper->valkey, "SET %sflush:%s 1 NX PX %lld", keeper->prefix,
                                    keeper->run_id, (long long)jittered(FLUSH_LOCK_MS));

    if (reply && reply->type == REDIS_REPLY_STATUS)
        text_copy(keeper->locked_run_id, sizeof keeper->locked_run_id, keeper->run_id);
    freeReplyObject(reply);
    return strcmp(keeper->locked_run_id, keeper->run_id) == 0;
}

static bool flush(struct keeper *keeper)
{
    int64_t now = clock_now(keeper->runtime->clock);

    if (!win_flush_lock(keeper) || !delete_mode_b(keeper) || !write_marker(keeper, now))
        return false;
    keeper->flushed_at = now;
    keeper->flushes++;
    log_event(keeper->runtime->log, LOG_INFO, "flushed Mode B from a Valkey that has started anew",
              LOG_TEXT("run_id", keeper->run_id));
    return true;
}

static bool establish_trust(struct keeper *keeper)
{
    redisReply *info = valkey_call(keeper->valkey, "INFO server");

    valkey_info_field(info, "run_id", keeper->run_id, sizeof keeper->run_id);
    freeReplyObject(info);
    if (!keeper->run_id[0])
        return false;
    if (!marker_names_this_run(keeper))
        return flush(keeper);
    write_marker(keeper, keeper->flushed_at);
    return true;
}

/* Finds a dead connection before a request does, and keeps the marker from expiring. */
static void maintain(struct keeper *keeper)
{
    int64_t now = monotonic_ms();

    if (now - keeper->marked_at >= MARKER_RENEWAL_MS) {
        write_marker(keeper, keeper->flushed_at);
    } else if (now - keeper->pinged_at >= PING_PERIOD_MS) {
        keeper->pinged_at = now;
        valkey_succeeded(valkey_call(keeper->valkey, "PING"));
    }
}

static void report(struct keeper *keeper)
{
    struct log *log = keeper->runtime->log;
    bool is_up = keeper_trusts_valkey(keeper);

    metric_set(keeper->runtime->metrics, METRIC_L2_UP, is_up);
    if (is_up && keeper->reported_down) {
        keeper->reported_down = false;
        log_message(log, LOG_INFO, "Valkey is back in use");
    } else if (!valkey_is_connected(keeper->valkey) && !keeper->reported_down) {
        keeper->reported_down = true;
        log_message(log, LOG_WARNING, "doing without Valkey: %s",
                    valkey_last_problem(keeper->valkey).message);
    }
}

static bool step(void *context)
{
    struct keeper *keeper = context;

    if (!valkey_is_connected(keeper->valkey)) {
        keeper->is_trusted = false;
        if (keeper->has_tried)
            report(keeper);
        valkey_connect(keeper->valkey);
        keeper->has_tried = true;
    }
    if (keeper->is_trusted)
        maintain(keeper);
    else
        keeper->is_trusted = establish_trust(keeper);
    report(keeper);
    return false;
}

struct keeper *keeper_start(const struct runtime *runtime, struct valkey *valkey,
                            const char *prefix)
{
    struct keeper *keeper = allocate(sizeof *keeper);

    keeper->runtime = runtime;
    keeper->valkey = valkey;
    keeper->prefix = prefix;
    keeper->worker = worker_start("valkey", step, keeper, STEP_PERIOD_MS);
    return keeper;
}

void keeper_stop(struct keeper *keeper)
{
    worker_stop(keeper->worker);
    free(keeper);
}

bool keeper_trusts_valkey(const struct keeper *keeper)
{
    return valkey_is_connected(keeper->valkey) && keeper->is_trusted;
}

void keeper_await_first_attempt(const struct keeper *keeper)
{
    int64_t deadline = monotonic_ms() + keeper->runtime->settings->valkey_timeout_ms;

    while (!keeper->has_tried && monotonic_ms() < deadline)
        sleep_ms(1);
}

void keeper_read_statistics(const struct keeper *keeper, struct l2_statistics *statistics)
{
    statistics->flushes = keeper->flushes;
    statistics->flushed_at = keeper->flushed_at;
}

void keeper_reset_statistics(struct keeper *keeper)
{
    keeper->flushes = 0;
}
