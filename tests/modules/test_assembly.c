/* Block assembly, against a model that paints each byte. */
#include "base/text.h"
#include "engine/save/assembly.h"
#include "support/dice.h"
#include "support/fixture.h"

enum {
    MOST_BLOCKS = 24,
    MOST_BYTES = 80,
    ROUNDS = 3000,
};

struct source {
    int64_t part;
    int64_t offset;
};

/* Where each byte of the payload comes from. Returns how many there are. */
static size_t unfold(const struct buffer *extents, struct source *sources)
{
    size_t count = 0;
    for (size_t index = 0; index < extents->size / sizeof(struct extent); index++) {
        const struct extent *extent = (const struct extent *)extents->data + index;
        assert_in_range(extent->length, 1, extent->object.size - extent->offset);
        for (int64_t byte = 0; byte < extent->length; byte++)
            sources[count++] = (struct source){extent->object.name, extent->offset + byte};
    }
    return count;
}

static void assert_sources(struct buffer *extents, const struct source *expected, size_t count)
{
    struct source actual[MOST_BLOCKS * MOST_BYTES];
    assert_int_equal(unfold(extents, actual), count);
    assert_memory_equal(actual, expected, count * sizeof *expected);
}

static bool try_ranges(struct dice *dice)
{
    struct block blocks[MOST_BLOCKS];
    struct source painted[MOST_BYTES] = {0};
    size_t size = 0;
    int count = roll(dice, MOST_BLOCKS);

    for (int written = 0; written < count; written++) {
        int start = roll(dice, 4) ? roll(dice, MOST_BYTES / 2) : 0;
        int length = roll(dice, MOST_BYTES / 2);
        int slot = roll(dice, written + 1);
        if (slot != written)
            blocks[written] = blocks[slot];
        blocks[slot] = (struct block){{written + 1, length}, start, written + 1, 0, ""};
        for (int byte = 0; byte < length; byte++)
            painted[start + byte] = (struct source){written + 1, byte};
        if (length > 0 && (size_t)start + length > size)
            size = (size_t)start + length;
    }
    bool has_gap = false;
    for (size_t byte = 0; byte < size; byte++)
        has_gap |= painted[byte].part == 0;

    struct buffer extents = buffer_with_limit(SIZE_MAX);
    struct error error;
    assert_status(assemble_by_position(NULL, blocks, count, &extents, &error),
                  has_gap ? STATUS_INVALID : STATUS_OK, &error);
    if (!has_gap)
        assert_sources(&extents, painted, size);
    buffer_free(&extents);
    return has_gap;
}

static void the_last_write_of_each_byte_wins_and_a_gap_is_refused(void **state)
{
    (void)state;
    struct dice dice = {1};
    int gaps = 0;
    for (int round = 0; round < ROUNDS; round++)
        gaps += try_ranges(&dice);
    assert_in_range(gaps, ROUNDS / 20, ROUNDS / 2);
}

static void try_list(struct dice *dice)
{
    struct block blocks[MOST_BLOCKS];
    struct source expected[MOST_BLOCKS * MOST_BYTES];
    const char *names[MOST_BLOCKS];
    size_t size = 0;
    int64_t shared_size = 0;

    for (int index = 0; index < MOST_BLOCKS; index++) {
        blocks[index] = (struct block){{index + 1, roll(dice, MOST_BYTES)}, NO_POSITION, 1, 0, ""};
        if (roll(dice, 4)) {
            blocks[index].part.name = SHARED_PART;
            blocks[index].offset = shared_size;
            shared_size += blocks[index].part.size;
        }
        text_format(blocks[index].name, sizeof blocks->name, CLIENT_BLOCK_PREFIX "%02d", index);
    }
    struct block_list list = {names, roll(dice, MOST_BLOCKS)};
    for (size_t index = 0; index < list.count; index++) {
        const struct block *block = &blocks[roll(dice, 2) ? (int)index : roll(dice, MOST_BLOCKS)];
        names[index] = text_after(block->name, CLIENT_BLOCK_PREFIX);
        for (int64_t byte = 0; byte < block->part.size; byte++)
            expected[size++] = (struct source){block->part.name, block->offset + byte};
    }

    struct buffer extents = buffer_with_limit(SIZE_MAX);
    struct error error;
    assert_ok(assemble_by_list(&list, blocks, MOST_BLOCKS, &extents, &error), &error);
    assert_sources(&extents, expected, size);
    names[list.count++] = "unknown";
    assert_status(assemble_by_list(&list, blocks, MOST_BLOCKS, &extents, &error), STATUS_INVALID,
                  &error);
    buffer_free(&extents);
}

static void the_list_alone_gives_the_order_and_an_unknown_block_is_refused(void **state)
{
    (void)state;
    struct dice dice = {2};
    for (int round = 0; round < ROUNDS / 10; round++)
        try_list(&dice);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_write_of_each_byte_wins_and_a_gap_is_refused),
        cmocka_unit_test(the_list_alone_gives_the_order_and_an_unknown_block_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
