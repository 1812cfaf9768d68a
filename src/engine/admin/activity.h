/* Counts what each repository does, until the journal takes the counts. Unlike the journal's
 * lookups, these are not sampled. */
#pragma once

#include "catalog/journal.h"
#include "engine/state.h"

struct activity *activity_open(void);
void activity_close(struct activity *activity);

/* The metric that holds a total for the whole server. */
enum metric total_metric(enum total total);

/* Both add to that metric too, and never wait for the database. */
void activity_add(struct engine *engine, const char *repository, enum total total, int64_t amount);
void activity_add_download(struct engine *engine, int64_t location, int64_t bytes);

/* Appends a struct repository_activity or a struct sent_bytes for each count, and starts again. */
void activity_take(struct activity *activity, struct buffer *repositories,
                   struct buffer *downloads);
