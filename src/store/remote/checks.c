/* Checks of one object form a line. One request at a time serves all who joined the line before it
 * started, so a hot entry costs the bucket one request a round trip, and no answer is old. */
#include "store/remote/remote.h"

#include "base/batch.h"
#include "base/memory.h"

#include <inttypes.h>
#include <pthread.h>

#define CHECK_TIMEOUT_MS (5 * SECOND_MS)

enum {
    CHECKS_PER_REQUEST = 256
};

struct line {
    struct object_key key;
    const struct remote *remote;
    struct batch *batch;
    size_t length;
    UT_hash_handle hh;
};

struct checks {
    pthread_mutex_t lock;
    struct line *lines;
};

struct check {
    int64_t deadline_ms;
    enum status status;
    struct error *error;
};

static enum status ask_bucket(const struct line *line, int64_t timeout_ms, struct error *error)
{
    struct bucket *bucket = line->remote->bucket;
    struct remote_name name = remote_object_name(line->remote, &line->key);
    if (timeout_ms <= 0)
        return fail(error, STATUS_UNAVAILABLE, "the check of %s took too long", name.text);
    int64_t size = 0;
    enum status status = bucket->type->stat(bucket, name.text, timeout_ms, &size, error);
    if (status == STATUS_OK && size != line->key.object.size)
        return fail(error, STATUS_ABSENT, "%s has %" PRId64 " bytes instead of %" PRId64, name.text,
                    size, line->key.object.size);
    return status;
}

static void run_checks(void *context, void *const *items, size_t count)
{
    const struct check *oldest = items[0];
    struct error error;
    enum status status = ask_bucket(context, oldest->deadline_ms - monotonic_ms(), &error);
    for (size_t index = 0; index < count; index++) {
        struct check *check = items[index];
        check->status = status;
        if (status != STATUS_OK)
            *check->error = error;
    }
}

static struct line *join_line(const struct remote *remote, const struct object_key *key)
{
    struct checks *checks = remote->checks;
    struct line *line = NULL;
    pthread_mutex_lock(&checks->lock);
    HASH_FIND(hh, checks->lines, key, sizeof *key, line);
    if (!line) {
        line = allocate(sizeof *line);
        line->key = *key;
        line->remote = remote;
        line->batch = batch_open(run_checks, line, CHECKS_PER_REQUEST, 1);
        HASH_ADD(hh, checks->lines, key, sizeof *key, line);
    }
    line->length++;
    pthread_mutex_unlock(&checks->lock);
    return line;
}

static void leave_line(struct checks *checks, struct line *line)
{
    pthread_mutex_lock(&checks->lock);
    if (--line->length == 0) {
        HASH_DELETE(hh, checks->lines, line);
        batch_close(line->batch);
        free(line);
    }
    pthread_mutex_unlock(&checks->lock);
}

enum status remote_check(struct store *store, struct location_id location, struct object object,
                         struct error *error)
{
    const struct remote *remote = (struct remote *)store;
    struct check check = {.deadline_ms = monotonic_ms() + CHECK_TIMEOUT_MS, .error = error};
    struct line *line = join_line(remote, &(struct object_key){location, object});
    batch_submit(line->batch, &check);
    leave_line(remote->checks, line);
    if (check.status == STATUS_ABSENT)
        tier_forget(remote->tier, location, object.name);
    return check.status;
}

struct checks *checks_open(void)
{
    struct checks *checks = allocate(sizeof *checks);
    pthread_mutex_init(&checks->lock, NULL);
    return checks;
}

void checks_close(struct checks *checks)
{
    pthread_mutex_destroy(&checks->lock);
    free(checks);
}
