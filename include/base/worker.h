/* A thread that repeats one step of background work. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Does a bounded amount of work, and returns true to be called again at once. */
typedef bool worker_step(void *context);

struct worker;

/* Steps at once, then whenever `period_ms` has passed or it is woken. `name` shows in `top`. */
struct worker *worker_start(const char *name, worker_step *step, void *context, int64_t period_ms);
/* A wake during a step causes another. Both accept NULL. */
void worker_wake(struct worker *worker);
/* Waits for the running step, then frees the worker. */
void worker_stop(struct worker *worker);
