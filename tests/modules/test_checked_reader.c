/* The checked reader, on random layouts of Parts, chunks, gaps, ranges and damage. */
#include "base/memory.h"
#include "store/checked_reader.h"
#include "support/dice.h"
#include "support/samples.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    PARTS = 5,
    PART_BYTES = 150001,
    PAYLOAD_BYTES = PARTS * PART_BYTES,
    MAX_CHUNKS = 32,
    ROUNDS = 300,
};

struct listed_checksums {
    struct checksum_source source;
    struct chunk_checksum chunks[MAX_CHUNKS];
    size_t count;
    size_t most_at_once;
};

static enum status load_listed(const struct checksum_source *source, int64_t from, int64_t to,
                               struct buffer *chunks, struct error *error)
{
    (void)error;
    const struct listed_checksums *list = (const struct listed_checksums *)source;
    size_t given = 0;
    for (size_t index = 0; index < list->count && given < list->most_at_once; index++) {
        const struct chunk_checksum *chunk = &list->chunks[index];
        if (chunk->position < to && chunk_end(chunk) > from) {
            buffer_append(chunks, chunk, sizeof *chunk);
            given++;
        }
    }
    return STATUS_OK;
}

/* About a quarter of the bytes get no checksum. */
static void list_checksums(struct listed_checksums *list, const char *bytes, struct dice *dice)
{
    *list = (struct listed_checksums){{load_listed}, .most_at_once = 1 + roll(dice, 4)};
    for (int64_t position = 0; position < PAYLOAD_BYTES && list->count < MAX_CHUNKS;) {
        int64_t size = roll(dice, 3) ? 1 + roll(dice, 100000) : CHECKSUM_CHUNK_BYTES;
        size = MIN(size, PAYLOAD_BYTES - position);
        if (roll(dice, 4) > 0)
            list->chunks[list->count++] = (struct chunk_checksum){
                position, size, checksum_of((struct bytes){bytes + position, size})};
        position += size;
    }
}

/* Returns how many bytes came before the end, or before damage was reported. */
static int64_t read_range(struct store *store, struct payload_range range, char *bytes,
                          struct dice *dice)
{
    struct error error;
    struct checked_reader *reader = checked_reader_open(store, range, READ_NEAREST);
    enum status status = roll(dice, 2) ? checked_reader_start(reader, &error) : STATUS_OK;
    int64_t done = 0;
    while (status == STATUS_OK && done < range.length) {
        size_t size = roll(dice, 2) ? 1 + roll(dice, 50000) : CHECKSUM_CHUNK_BYTES;
        status = checked_read(reader, bytes + done, &size, &error);
        done += status == STATUS_OK ? (int64_t)size : 0;
    }
    checked_reader_close(reader);
    assert_status(status, done == range.length ? STATUS_OK : STATUS_DAMAGED, &error);
    return done;
}

static void a_range_arrives_up_to_the_first_chunk_that_does_not_match(void **state)
{
    struct fixture *fixture = *state;
    struct store *store = NULL;
    struct sample sample;
    struct dice dice = {1};
    struct listed_checksums list;
    char *expected = allocate(PAYLOAD_BYTES);
    char *found = allocate(PAYLOAD_BYTES);
    assert_ok(store_open(&fixture->runtime, false, &store, &fixture->error), &fixture->error);
    sample_save(store, &sample, PARTS, PART_BYTES);
    read_range(store, (struct payload_range){&sample.payload, 0, PAYLOAD_BYTES}, expected, &dice);
    sample.payload.checksums = &list.source;

    for (int round = 0; round < ROUNDS; round++) {
        list_checksums(&list, expected, &dice);
        int64_t from = roll(&dice, PAYLOAD_BYTES);
        int64_t to = from + 1 + roll(&dice, PAYLOAD_BYTES - (int)from);
        int64_t good_until = to;
        if (list.count > 0 && roll(&dice, 2)) {
            struct chunk_checksum *wrong = &list.chunks[roll(&dice, (int)list.count)];
            wrong->sum.bytes[roll(&dice, sizeof wrong->sum.bytes)] ^= 1;
            if (chunk_end(wrong) > from)
                good_until = MIN(to, MAX(from, wrong->position));
        }
        struct payload_range range = {&sample.payload, from, to - from};
        assert_int_equal(read_range(store, range, found, &dice), good_until - from);
        assert_true(memcmp(found, expected + from, good_until - from) == 0);
    }
    free(expected);
    free(found);
    store_close(store);
}

static void a_run_does_not_depend_on_the_pieces_in_which_its_bytes_come(void **state)
{
    (void)state;
    struct dice dice = {2};
    char *bytes = allocate(PAYLOAD_BYTES);
    for (size_t index = 0; index < PAYLOAD_BYTES; index++)
        bytes[index] = (char)roll(&dice, 256);
    struct checksummer *summer = checksummer_open(7);
    for (size_t done = 0, size; done < PAYLOAD_BYTES; done += size) {
        size = 1 + roll(&dice, roll(&dice, 2) ? 300 : 300000);
        size = MIN(size, PAYLOAD_BYTES - done);
        assert_int_equal(checksummer_add(summer, (struct bytes){bytes + done, size}).size, 0);
    }

    const struct checksum_run *run = checksummer_run(summer);
    assert_int_equal(run->size, PAYLOAD_BYTES);
    for (int64_t start = 0; start < PAYLOAD_BYTES; start += CHECKSUM_CHUNK_BYTES) {
        struct bytes chunk = {bytes + start, MIN(CHECKSUM_CHUNK_BYTES, PAYLOAD_BYTES - start)};
        assert_true(checksum_equal(run->sums[start / CHECKSUM_CHUNK_BYTES], checksum_of(chunk)));
    }
    checksummer_close(summer);
    free(bytes);
}

static void a_checksum_is_stored_as_the_canonical_xxh3(void **state)
{
    (void)state;
    assert_memory_equal(checksum_of(bytes_of_text("abc")).bytes, "\x78\xaf\x5f\x94\x89\x2f\x39\x50",
                        8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_range_arrives_up_to_the_first_chunk_that_does_not_match),
        cmocka_unit_test(a_run_does_not_depend_on_the_pieces_in_which_its_bytes_come),
        cmocka_unit_test(a_checksum_is_stored_as_the_canonical_xxh3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
