/* Memory that is freed all at once. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

/* Ready when zeroed. */
struct arena {
    struct arena_block *newest;
};

/* Zeroed, and aligned as malloc aligns. */
NEVER_NULL void *arena_allocate(struct arena *arena, size_t size);
/* The bytes, followed by a NUL. */
NEVER_NULL char *arena_text(struct arena *arena, struct bytes bytes);
/* Frees all that was allocated, and leaves the arena usable. */
void arena_clear(struct arena *arena);
