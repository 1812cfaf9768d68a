#include "http/arena.h"

#include <stdlib.h>

enum {
    BLOCK_LEAST_BYTES = 16 * 1024
};

struct arena_block {
    struct arena_block *older;
    size_t size;
    alignas(max_align_t) char data[];
};

static void add_block(struct arena *arena, size_t least_size)
{
    size_t size = least_size > BLOCK_LEAST_BYTES ? least_size : BLOCK_LEAST_BYTES;
    struct arena_block *block = reallocate(NULL, 1, sizeof *block + size);
    block->older = arena->newest;
    block->size = size;
    arena->newest = block;
    arena->used = 0;
}

void *arena_allocate(struct arena *arena, size_t size)
{
    size_t aligned_size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    size_t capacity = arena->newest ? arena->newest->size : sizeof arena->first;
    if (aligned_size > capacity - arena->used)
        add_block(arena, aligned_size);

    char *memory = (arena->newest ? arena->newest->data : arena->first) + arena->used;
    arena->used += aligned_size;
    return memset(memory, 0, size);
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
    arena->used = 0;
}
