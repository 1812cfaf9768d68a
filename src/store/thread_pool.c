#include "store/thread_pool.h"

#include "base/memory.h"
#include "base/status.h"

#include <pthread.h>
#include <stdlib.h>

struct thread_pool {
    const char *name;
    size_t size;
    pthread_mutex_t lock;
    pthread_cond_t submitted;
    struct task *first;
    struct task *last;
    size_t unfinished; /* waiting or running */
    bool closing;
    size_t thread_count;
    pthread_t threads[];
};

static void *serve(void *context)
{
    struct thread_pool *pool = context;
    pthread_setname_np(pthread_self(), pool->name);
    pthread_mutex_lock(&pool->lock);
    while (pool->first || !pool->closing) {
        struct task *task = pool->first;
        if (!task) {
            pthread_cond_wait(&pool->submitted, &pool->lock);
            continue;
        }
        pool->first = task->next;
        pthread_mutex_unlock(&pool->lock);
        task->run(task);
        pthread_mutex_lock(&pool->lock);
        pool->unfinished--;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct thread_pool *thread_pool_open(const char *name, size_t size)
{
    struct thread_pool *pool = allocate(sizeof *pool + size * sizeof *pool->threads);
    pool->name = name;
    pool->size = size;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->submitted, NULL);
    /* With this one, a process limit that is reached later only slows the thread pool. */
    int result = pthread_create(&pool->threads[pool->thread_count++], NULL, serve, pool);
    REQUIRE(result == 0);
    return pool;
}

void thread_pool_close(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->submitted);
    pthread_mutex_unlock(&pool->lock);
    for (size_t index = 0; index < pool->thread_count; index++)
        pthread_join(pool->threads[index], NULL);
    pthread_cond_destroy(&pool->submitted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void thread_pool_submit(struct thread_pool *pool, struct task *task)
{
    pthread_mutex_lock(&pool->lock);
    task->next = NULL;
    *(pool->first ? &pool->last->next : &pool->first) = task;
    pool->last = task;
    pool->unfinished++;
    if (pool->thread_count < pool->unfinished && pool->thread_count < pool->size &&
        pthread_create(&pool->threads[pool->thread_count], NULL, serve, pool) == 0)
        pool->thread_count++;
    pthread_cond_signal(&pool->submitted);
    pthread_mutex_unlock(&pool->lock);
}

bool thread_pool_has_room(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    bool has_room = pool->unfinished < pool->size;
    pthread_mutex_unlock(&pool->lock);
    return has_room;
}
