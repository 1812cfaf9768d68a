/* Memory that is given back all at once. An ordinary request fits in the arena itself, and so
 * allocates nothing. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#include <stdalign.h>

enum {
    ARENA_INLINE_BYTES = 2048
};

/* Ready when zeroed. It must not move while in use. */
struct arena {
    struct arena_block *newest; /* NULL while `first` is being filled */
    size_t used;
    alignas(max_align_t) char first[ARENA_INLINE_BYTES];
};

/* Zeroed, and aligned as malloc aligns. */
NEVER_NULL void *arena_allocate(struct arena *arena, size_t size);
/* The bytes, followed by a NUL. */
NEVER_NULL char *arena_text(struct arena *arena, struct bytes bytes);
/* Frees all that was allocated, and leaves the arena usable. */
void arena_clear(struct arena *arena);
