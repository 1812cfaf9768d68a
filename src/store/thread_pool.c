#include "store/thread_pool.h"

#include "base/memory.h"
#include "base/process.h"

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

struct loop_state {
    struct parallel_loop loop;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t step_ended;
    size_t running;
    enum status status;
    struct error *error;
};

struct loop_step {
    struct task task;
    struct loop_state *state;
    size_t index;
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
    pool->size = pool_size_within_descriptor_limit(size); /* each task holds a file or a socket */
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->submitted, NULL);
    /* One thread starts now, so tasks still run if the system later refuses to start more. */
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

static void run_step(struct task *task)
{
    struct loop_step *step = (struct loop_step *)task;
    struct loop_state *state = step->state;
    struct error error;
    enum status status = state->loop.step(state->loop.context, step->index, &error);
    free(step);

    pthread_mutex_lock(&state->lock);
    if (status != STATUS_OK && state->status == STATUS_OK) {
        state->status = status;
        *state->error = error;
    }
    state->running--;
    pthread_cond_signal(&state->step_ended);
    pthread_mutex_unlock(&state->lock);
}

enum status thread_pool_run(struct thread_pool *pool, struct parallel_loop loop,
                            struct error *error)
{
    struct loop_state state = {loop, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                               .error = error};
    pthread_mutex_lock(&state.lock);
    for (size_t index = 0; index < loop.count && state.status == STATUS_OK; index++) {
        struct loop_step *step = allocate(sizeof *step);
        *step = (struct loop_step){{.run = run_step}, &state, index};
        state.running++;
        thread_pool_submit(pool, &step->task);
        while (state.running == loop.at_once)
            pthread_cond_wait(&state.step_ended, &state.lock);
    }
    while (state.running > 0)
        pthread_cond_wait(&state.step_ended, &state.lock);
    pthread_mutex_unlock(&state.lock);
    return state.status;
}
