/* A caller runs its own item at once if fewer than `concurrent_runs` runs are under way, and queues
 * otherwise. When a run ends, the first caller in the queue becomes a leader: it runs its own item
 * together with those of the callers behind it, and then wakes them. So each queued caller is woken
 * once, on its own semaphore, either to lead or with its result. */
#include "base/batch.h"

#include "base/memory.h"
#include "base/status.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* Lives on its thread's stack, so it may be gone as soon as it is woken. */
struct caller {
    void *item;
    bool leads;
    sem_t woken;
    struct caller *prev, *next;
};

struct batch {
    batch_runner *run;
    void *context;
    size_t items_per_run;

    pthread_mutex_t lock;
    size_t free_runs;
    struct caller *queue;
};

struct batch *batch_open(batch_runner *run, void *context, size_t items_per_run,
                         size_t concurrent_runs)
{
    REQUIRE(items_per_run > 0 && concurrent_runs > 0);
    struct batch *batch = allocate(sizeof *batch);
    batch->run = run;
    batch->context = context;
    batch->items_per_run = items_per_run;
    batch->free_runs = concurrent_runs;
    pthread_mutex_init(&batch->lock, NULL);
    return batch;
}

void batch_close(struct batch *batch)
{
    if (batch) {
        pthread_mutex_destroy(&batch->lock);
        free(batch);
    }
}

/* With the lock held. NULL if nobody waits. */
static struct caller *dequeue(struct batch *batch)
{
    struct caller *first = batch->queue;
    if (first)
        DL_DELETE(batch->queue, first);
    return first;
}

static void wake_next_leader(struct batch *batch)
{
    pthread_mutex_lock(&batch->lock);
    struct caller *successor = dequeue(batch);
    batch->free_runs += !successor;
    pthread_mutex_unlock(&batch->lock);
    if (successor) {
        successor->leads = true;
        sem_post(&successor->woken);
    }
}

static void lead(struct batch *batch, void *item)
{
    void **items = reallocate(NULL, batch->items_per_run, sizeof *items);
    items[0] = item;
    size_t count = 1;
    struct caller *followers = NULL;

    pthread_mutex_lock(&batch->lock);
    while (count < batch->items_per_run && batch->queue) {
        struct caller *follower = dequeue(batch);
        items[count++] = follower->item;
        DL_APPEND(followers, follower);
    }
    pthread_mutex_unlock(&batch->lock);

    batch->run(batch->context, items, count);
    free(items);
    wake_next_leader(batch);
    while (followers) {
        struct caller *follower = followers;
        followers = follower->next;
        sem_post(&follower->woken);
    }
}

void batch_submit(struct batch *batch, void *item)
{
    pthread_mutex_lock(&batch->lock);
    if (batch->free_runs > 0) {
        batch->free_runs--;
        pthread_mutex_unlock(&batch->lock);
        batch->run(batch->context, &item, 1);
        wake_next_leader(batch);
        return;
    }
    struct caller caller = {.item = item};
    sem_init(&caller.woken, 0, 0);
    DL_APPEND(batch->queue, &caller);
    pthread_mutex_unlock(&batch->lock);

    TEMP_FAILURE_RETRY(sem_wait(&caller.woken));
    sem_destroy(&caller.woken);
    if (caller.leads)
        lead(batch, item);
}
