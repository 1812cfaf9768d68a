#include "base/worker.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

struct worker {
    worker_step *step;
    void *context;
    int64_t period_ms;
    char name[16]; /* the most that the kernel keeps */
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool woken;
    bool stopping;
};

/* Returns false when it is time to stop. */
static bool wait_for_turn(struct worker *worker, bool has_more)
{
    int64_t deadline_ms = monotonic_ms() + worker->period_ms;
    pthread_mutex_lock(&worker->lock);
    while (!has_more && !worker->woken && !worker->stopping &&
           condition_wait_until(&worker->changed, &worker->lock, deadline_ms)) {
    }
    worker->woken = false;
    bool stopping = worker->stopping;
    pthread_mutex_unlock(&worker->lock);
    return !stopping;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), worker->name);
    while (wait_for_turn(worker, worker->step(worker->context))) {
    }
    return NULL;
}

struct worker *worker_start(const char *name, worker_step *step, void *context, int64_t period_ms)
{
    struct worker *worker = allocate(sizeof *worker);
    worker->step = step;
    worker->context = context;
    worker->period_ms = period_ms;
    text_copy(worker->name, sizeof worker->name, name);
    pthread_mutex_init(&worker->lock, NULL);
    condition_init(&worker->changed);
    int result = pthread_create(&worker->thread, NULL, work, worker);
    REQUIRE(result == 0);
    return worker;
}

static void set_and_signal(struct worker *worker, bool *flag)
{
    pthread_mutex_lock(&worker->lock);
    *flag = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
}

void worker_wake(struct worker *worker)
{
    if (worker)
        set_and_signal(worker, &worker->woken);
}

void worker_stop(struct worker *worker)
{
    if (!worker)
        return;
    set_and_signal(worker, &worker->stopping);
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
