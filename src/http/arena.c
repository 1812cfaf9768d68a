#include "http/arena.h"

#include <stdalign.h>
#include <stdlib.h>

struct arena_block {
    struct arena_block *older;
    alignas(max_align_t) char data[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
    /* Not calloc, which takes a lock where malloc has a cache for each thread. */
    struct arena_block *block = reallocate(NULL, 1, sizeof *block + size);
    block->older = arena->newest;
    arena->newest = block;
    return memset(block->data, 0, size);
}

char *arena_text(struct arena *arena, struct bytes bytes)
{
    char *text = arena_allocate(arena, bytes.size + 1);
    return bytes.size > 0 ? memcpy(text, bytes.data, bytes.size) : text;
}

void arena_clear(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
