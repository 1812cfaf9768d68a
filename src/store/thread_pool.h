/* A bounded set of threads that run tasks in order of arrival. Threads start as they are needed. */
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>

/* The first member of whatever the task needs. `run` may free it. */
struct task {
    void (*run)(struct task *task);
    struct task *next;
};

struct thread_pool;

/* `name` shows in `top`, and must outlive the thread pool. */
struct thread_pool *thread_pool_open(const char *name, size_t size);
/* Runs what is still waiting first. */
void thread_pool_close(struct thread_pool *pool);

void thread_pool_submit(struct thread_pool *pool, struct task *task);
/* Whether a task submitted now would start at once. */
bool thread_pool_has_room(struct thread_pool *pool);

struct parallel_loop {
    enum status (*step)(void *context, size_t index, struct error *error);
    void *context;
    size_t count;
    size_t at_once;
};

/* Runs the step for each index below `count` on the pool's threads, and waits for them. After a
 * failure it starts no more steps, and returns that failure. */
MUST_CHECK enum status thread_pool_run(struct thread_pool *pool, struct parallel_loop loop,
                                       struct error *error);
