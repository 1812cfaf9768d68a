/* Turns an Upload's blocks into the extents of its payload. A client either sends a list of block
 * names, or gives each block a position. Blocks with positions may overlap, as when a client sends
 * a range again in other pieces, and then each byte comes from the latest write that covers it. */
#include "engine/save/assembly.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static int by_name(const void *name, const void *block)
{
    return strcmp(name, ((const struct block *)block)->name);
}

/* Appends some of a block's bytes. Those that follow on in the same Part lengthen the last extent,
 * so blocks that lie in order in the shared Part become one. */
static void append_bytes(struct buffer *extents, const struct block *block, int64_t skipped,
                         int64_t length)
{
    struct extent extent = block_extent(block->part, block->offset);
    extent.offset += skipped;
    extent.length = length;
    struct extent *last =
        extents->size > 0 ? (struct extent *)(extents->data + extents->size) - 1 : NULL;
    if (last && last->object.name == extent.object.name &&
        last->offset + last->length == extent.offset)
        *last = (struct extent){extent.object, last->offset, last->length + length};
    else
        buffer_append(extents, &extent, sizeof extent);
}

enum status assemble_by_list(const void *context, const struct block *blocks, size_t count,
                             struct buffer *extents, struct error *error)
{
    const struct block_list *list = context;
    for (size_t index = 0; index < list->count; index++) {
        char name[sizeof blocks->name];
        const struct block *block = NULL;
        if (count > 0 &&
            text_format(name, sizeof name, CLIENT_BLOCK_PREFIX "%s", list->names[index]))
            block = bsearch(name, blocks, count, sizeof *blocks, by_name);
        if (!block)
            return fail(error, STATUS_INVALID,
                        "item %zu of the block list is an unknown block: it was never uploaded",
                        index + 1);
        if (block->part.size > 0)
            append_bytes(extents, block, 0, block->part.size);
    }
    return STATUS_OK;
}

static int64_t block_end(const struct block *block)
{
    return block->position + block->part.size;
}

static int by_position(const void *left, const void *right)
{
    const struct block *one = *(const struct block *const *)left;
    const struct block *other = *(const struct block *const *)right;
    return (one->position > other->position) - (one->position < other->position);
}

/* The blocks that start at or before the cursor, as a heap with the latest write on top. */
struct begun {
    const struct block **blocks;
    size_t count;
};

static void begun_push(struct begun *heap, const struct block *block)
{
    size_t slot = heap->count++;
    for (; slot > 0 && heap->blocks[(slot - 1) / 2]->revision < block->revision;
         slot = (slot - 1) / 2)
        heap->blocks[slot] = heap->blocks[(slot - 1) / 2];
    heap->blocks[slot] = block;
}

static void begun_pop(struct begun *heap)
{
    const struct block *moved = heap->blocks[--heap->count];
    size_t slot = 0;
    for (size_t child = 1; child < heap->count; slot = child, child = 2 * child + 1) {
        if (child + 1 < heap->count &&
            heap->blocks[child + 1]->revision > heap->blocks[child]->revision)
            child++;
        if (heap->blocks[child]->revision <= moved->revision)
            break;
        heap->blocks[slot] = heap->blocks[child];
    }
    heap->blocks[slot] = moved;
}

/* Moves a cursor from byte 0 to the end, stopping wherever a block starts or the top one ends. */
static enum status sweep(const struct block **sorted, size_t count, struct begun *begun,
                         struct buffer *extents, struct error *error)
{
    size_t next = 0;
    for (int64_t cursor = 0;;) {
        while (next < count && sorted[next]->position <= cursor)
            begun_push(begun, sorted[next++]);
        while (begun->count > 0 && block_end(begun->blocks[0]) <= cursor)
            begun_pop(begun);
        if (begun->count == 0 && next == count)
            return STATUS_OK;
        if (begun->count == 0)
            return fail(error, STATUS_INVALID,
                        "the upload has a gap: bytes %" PRId64 "-%" PRId64 " are missing", cursor,
                        sorted[next]->position - 1);

        int64_t stop = block_end(begun->blocks[0]);
        if (next < count && sorted[next]->position < stop)
            stop = sorted[next]->position;
        const struct block *latest = begun->blocks[0];
        append_bytes(extents, latest, cursor - latest->position, stop - cursor);
        cursor = stop;
    }
}

enum status assemble_by_position(const void *context, const struct block *blocks, size_t count,
                                 struct buffer *extents, struct error *error)
{
    (void)context;
    const struct block **sorted = reallocate(NULL, 2 * count, sizeof(struct block *));
    size_t placed = 0;
    for (size_t index = 0; index < count; index++)
        if (blocks[index].position != NO_POSITION && blocks[index].part.size > 0)
            sorted[placed++] = &blocks[index];
    qsort(sorted, placed, sizeof(struct block *), by_position);

    enum status status = sweep(sorted, placed, &(struct begun){sorted + count, 0}, extents, error);
    free(sorted);
    return status;
}
