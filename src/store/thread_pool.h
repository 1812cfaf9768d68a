/* A bounded set of threads, started when first needed, that run tasks in order of arrival. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The first member of whatever the task needs. `run` may free it. */
struct task {
    void (*run)(struct task *task);
    struct task *next;
};

struct crew;

/* `name` shows in `top`, and must outlive the crew. */
struct crew *crew_open(const char *name, size_t size);
/* Runs what is still waiting first. */
void crew_close(struct crew *crew);

void crew_submit(struct crew *crew, struct task *task);
/* Whether a task submitted now would start at once. */
bool crew_has_room(struct crew *crew);
