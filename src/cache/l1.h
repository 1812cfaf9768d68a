/* A bounded table of values in this process. Safe from any thread. */
#pragma once

#include "cache/cached.h"

struct l1;

struct l1 *l1_open(size_t limit_bytes);
void l1_close(struct l1 *l1);

/* A reference to the value, or NULL if there is none or it has expired. */
struct cached *l1_find(struct l1 *l1, struct hashed_key key, int64_t now);
/* Takes a reference of its own, unless the value is too large to keep. */
void l1_keep(struct l1 *l1, struct hashed_key key, struct cached *value);
