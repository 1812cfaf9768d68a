/* Singleflight within the process: threads that want one key at once share one read. */
#pragma once

#include "cache/cached.h"

struct flights;
struct flight;

/* If values are mutable, a thread shares only a read that starts after it arrived. */
struct flights *flights_open(bool values_are_mutable);
void flights_close(struct flights *flights);

/* Returns a reference to the value that another thread read. NULL means that the caller must read
 * it, then call flights_finish with `*led`. `key` must last until then. */
struct cached *flights_join(struct flights *flights, struct hashed_key key, struct flight **led);
/* With a NULL `value`, the read failed, and each waiter tries for itself. */
void flights_finish(struct flights *flights, struct flight *led, struct cached *value);
