/* A bounded set of threads, started when first needed, that run tasks in order of arrival. */
#pragma once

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
