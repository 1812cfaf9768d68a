#include "http/arena.h"

#include <stdalign.h>
#include <stdlib.h>

struct arena_block {
    struct arena_block *older;
    alignas(max_align_t) char data[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
    struct arena_block *block = allocate(sizeof *block + size);
    block->older = arena->newest;
    arena->newest = block;
    return block->data;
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
