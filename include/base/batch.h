/* Lets concurrent callers share one commit or round trip, with no thread of its own and no delay:
 * a caller that finds no run under way runs all that is waiting, and the others sleep. A run
 * always starts after each of its items was submitted. */
#pragma once

#include <stddef.h>

/* Puts each item's result in the item. */
typedef void batch_runner(void *context, void *const *items, size_t count);

struct batch;

/* At most `concurrent_runs` runs are under way at once, of at most `items_per_run` items. */
struct batch *batch_open(batch_runner *run, void *context, size_t items_per_run,
                         size_t concurrent_runs);
void batch_close(struct batch *batch);

/* Returns once `item` has been run, on this thread or another. */
void batch_submit(struct batch *batch, void *item);
