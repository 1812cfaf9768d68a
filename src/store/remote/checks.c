/* Checks of one object wait in a queue of its own. One request at a time answers all that were
 * queued before it started. So a popular entry costs the bucket one request for each round trip,
 * and no check gets an answer from before its own start. */
#include "store/remote/remote.h"

#include "base/batch.h"
#include "base/memory.h"

#include <pthread.h>

#define CHECK_TIMEOUT_MS (5 * SECOND_MS)

enum {
    CHECKS_PER_REQUEST = 256
};

struct queue {
    struct object_key key;
    const struct remote *remote;
    struct batch *batch;
    size_t length;
    UT_hash_handle hh;
};

struct checks {
    pthread_mutex_t lock;
    struct queue *queues;
};

struct check {
    int64_t deadline_ms;
    enum status status;
    struct error *error;
};

static enum status ask_bucket(const struct queue *queue, int64_t timeout_ms, struct error *error)
{
    struct bucket *bucket = queue->remote->bucket;
    struct remote_name name = remote_object_name(queue->remote, &queue->key);
    if (timeout_ms <= 0)
        return fail(error, STATUS_UNAVAILABLE, "the check of %s took too long", name.text);
    return bucket_check(bucket, name.text, queue->key.object.size, timeout_ms, error);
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

static struct queue *join_queue(const struct remote *remote, const struct object_key *key)
{
    struct checks *checks = remote->checks;
    struct queue *queue = NULL;
    pthread_mutex_lock(&checks->lock);
    HASH_FIND(hh, checks->queues, key, sizeof *key, queue);
    if (!queue) {
        queue = allocate(sizeof *queue);
        queue->key = *key;
        queue->remote = remote;
        queue->batch = batch_open(run_checks, queue, CHECKS_PER_REQUEST, 1);
        HASH_ADD(hh, checks->queues, key, sizeof *key, queue);
    }
    queue->length++;
    pthread_mutex_unlock(&checks->lock);
    return queue;
}

static void leave_queue(struct checks *checks, struct queue *queue)
{
    pthread_mutex_lock(&checks->lock);
    if (--queue->length == 0) {
        HASH_DELETE(hh, checks->queues, queue);
        batch_close(queue->batch);
        free(queue);
    }
    pthread_mutex_unlock(&checks->lock);
}

enum status remote_check(struct store *store, struct location_id location, struct object object,
                         struct error *error)
{
    const struct remote *remote = (struct remote *)store;
    struct check check = {.deadline_ms = monotonic_ms() + CHECK_TIMEOUT_MS, .error = error};
    struct queue *queue = join_queue(remote, &(struct object_key){location, object});
    batch_submit(queue->batch, &check);
    leave_queue(remote->checks, queue);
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
