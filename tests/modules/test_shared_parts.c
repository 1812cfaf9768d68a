/* Blocks that share a Part, sent as real clients send them and in random orders, with mishaps. */
#include "base/text.h"
#include "engine/save/shared_parts.h"
#include "support/dice.h"
#include "support/site.h"

#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

#define BLOCK_BYTES (64 * KIB)

enum {
    MOST_BLOCKS = 6,
    ROUNDS = 30,
};

enum style {
    IN_RANGES,   /* v1: in any order */
    WITH_INDEX,  /* the toolkit: in any order, once the first has begun */
    IN_SEQUENCE, /* BuildKit: opaque ids, one at a time */
    STYLE_COUNT,
};

enum mishap {
    NO_MISHAP,
    BROKEN_BLOCKS, /* that are sent again */
    REPEATED_BLOCKS,
    CRASHES,
    TWO_REPLICAS,
    MISHAP_COUNT,
};

struct save {
    struct site *site;
    struct dice *dice;
    enum style style;
    enum mishap mishap;
    struct engine *other_replica;
    struct location_id upload;
    int count;
    int64_t size;
    char ids[MOST_BLOCKS][BLOCK_ID_MAX_BYTES];
    struct block_writer *writers[MOST_BLOCKS];
    bool is_done[MOST_BLOCKS];
};

static void make_id(char id[BLOCK_ID_MAX_BYTES], enum style style, int index)
{
    char plain[64];
    text_format(plain, sizeof plain,
                style == WITH_INDEX ? "0a1b2c3d-0a1b-4a1b-8a1b-0a1b2c3d4e5f%012d" : "block %d",
                index);
    struct buffer encoded = buffer_over(id, BLOCK_ID_MAX_BYTES);
    buffer_append_base64(&encoded, bytes_of_text(plain), BASE64_STANDARD);
}

static int64_t size_of(const struct save *save, int index)
{
    return index < save->count - 1 ? BLOCK_BYTES : save->size - index * BLOCK_BYTES;
}

static void feed_half(struct save *save, int index, int half)
{
    int64_t size = size_of(save, index);
    assert_site(save->site,
                site_feed(save->site, save->writers[index], save->upload,
                          index * BLOCK_BYTES + half * (size / 2), (size + half) / 2),
                STATUS_OK);
}

static void begin(struct save *save, int index)
{
    struct site *site = save->site;
    const struct block_target target = {.upload = save->upload,
                                        .kind =
                                            save->style == IN_RANGES ? BLOCK_RANGE : BLOCK_NAMED,
                                        .name = save->ids[index],
                                        .offset = index * BLOCK_BYTES,
                                        .size = size_of(save, index)};
    bool elsewhere = save->mishap == TWO_REPLICAS && roll(save->dice, 2);
    assert_site(site,
                engine_begin_block(elsewhere ? save->other_replica : site->engine, &target,
                                   &save->writers[index], &site->error),
                STATUS_OK);
    feed_half(save, index, 0);
}

static void commit(struct save *save, int index)
{
    feed_half(save, index, 1);
    assert_site(save->site, block_commit(save->writers[index], &save->site->error), STATUS_OK);
    save->writers[index] = NULL;
    save->is_done[index] = true;
}

static void break_off(struct save *save, int index)
{
    if (save->writers[index])
        block_abort(save->writers[index]);
    save->writers[index] = NULL;
}

/* With the store down, the blocks that were arriving leave all that they wrote. */
static void crash(struct save *save)
{
    save->site->faults.store_is_down = true;
    for (int index = 0; index < save->count; index++)
        break_off(save, index);
    site_crash(save->site);
}

static int first_undone(const struct save *save)
{
    int index = 0;
    while (index < save->count && save->is_done[index] && !save->writers[index])
        index++;
    return index;
}

static void take_a_step(struct save *save)
{
    bool is_unlucky = roll(save->dice, 5) == 0;
    int index = save->style == IN_SEQUENCE ? first_undone(save) : roll(save->dice, save->count);
    if (is_unlucky && save->mishap == CRASHES)
        crash(save);
    else if (is_unlucky && save->mishap == BROKEN_BLOCKS)
        break_off(save, index);
    else if (is_unlucky && save->mishap == REPEATED_BLOCKS)
        save->is_done[roll(save->dice, save->count)] = false;
    else if (save->writers[index])
        commit(save, index);
    else if (!save->is_done[index])
        begin(save, index);
}

static void finalize(struct save *save)
{
    struct site *site = save->site;
    const char *names[MOST_BLOCKS];
    for (int index = 0; index < save->count; index++)
        names[index] = save->ids[index];
    if (save->style != IN_RANGES)
        assert_site(
            site,
            engine_set_block_list(site->engine, save->upload, names, save->count, &site->error),
            STATUS_OK);
    assert_site(site, site_finalize(site, save->upload, save->size), STATUS_OK);
}

/* Returns whether the payload needs a Merge. */
static bool try_a_save(struct save *save, const char *key)
{
    struct site *site = save->site;
    save->count = 2 + roll(save->dice, MOST_BLOCKS - 1);
    save->size = save->count * BLOCK_BYTES - roll(save->dice, BLOCK_BYTES - 2);
    for (int index = 0; index < save->count; index++)
        make_id(save->ids[index], save->style, index);
    assert_site(site, site_reserve(site, key, &save->upload), STATUS_OK);

    if (save->style == WITH_INDEX)
        begin(save, roll(save->dice, save->count - 1));
    while (first_undone(save) < save->count)
        take_a_step(save);
    finalize(save);

    struct location location;
    assert_true(site_entry(site, key, &location));
    assert_site(site, site_download(site, save->upload), STATUS_OK);
    return location.object == UNMERGED;
}

static void payloads_are_right_whatever_happens_and_need_no_merge_if_little_does(void **state)
{
    struct site *site = *state;
    struct dice dice = {1};
    struct engine *other = NULL;
    struct location_id saved[MISHAP_COUNT * ROUNDS];
    int merges[MISHAP_COUNT] = {0};
    site_store_compactly(site);
    assert_site(site,
                engine_open(&site->fixture->runtime, site->catalog, &site->faults.store,
                            site->cache, &other, &site->error),
                STATUS_OK);

    for (size_t round = 0; round < COUNT_OF(saved); round++) {
        char key[32];
        text_format(key, sizeof key, "%zu.", round);
        struct save save = {.site = site,
                            .dice = &dice,
                            .style = round % STYLE_COUNT,
                            .mishap = round / ROUNDS,
                            .other_replica = other};
        merges[save.mishap] += try_a_save(&save, key);
        saved[round] = save.upload;
    }
    engine_close(other);
    assert_int_equal(merges[NO_MISHAP] + merges[BROKEN_BLOCKS], 0);
    assert_true(merges[REPEATED_BLOCKS] > 0 && merges[CRASHES] > 0 && merges[TWO_REPLICAS] > 0);

    site_settle(site);
    for (size_t round = 0; round < COUNT_OF(saved); round++)
        assert_site(site, site_download(site, saved[round]), STATUS_OK);
}

static struct block_writer *start_block(struct site *site, struct block_target target,
                                        int64_t source_offset)
{
    struct block_writer *writer = NULL;
    assert_site(site, engine_begin_block(site->engine, &target, &writer, &site->error), STATUS_OK);
    assert_site(site, site_feed(site, writer, target.upload, source_offset, target.size),
                STATUS_OK);
    return writer;
}

static void blocks_that_come_too_late_change_nothing_and_leave_nothing(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    site_store_compactly(site);
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, MIB), STATUS_OK);

    /* Each has other bytes than belong at its offset. */
    const int64_t offsets[] = {0, MIB / 2, MIB};
    struct block_writer *late[COUNT_OF(offsets)];
    for (size_t index = 0; index < COUNT_OF(offsets); index++)
        late[index] = start_block(
            site, (struct block_target){upload, BLOCK_RANGE, NULL, offsets[index], .size = MIB}, 7);
    assert_site(site, site_finalize(site, upload, MIB), STATUS_OK);
    assert_site(site, site_download(site, upload), STATUS_OK);
    for (size_t index = 0; index < COUNT_OF(offsets); index++)
        assert_site(site, block_commit(late[index], &site->error), STATUS_ABSENT);
    assert_site(site, site_download(site, upload), STATUS_OK);
    assert_int_equal(stored_bytes(site->store), MIB);
}

static void a_block_that_is_sent_again_and_again_does_not_fill_the_disk(void **state)
{
    struct site *site = *state;
    struct block_target target = {.kind = BLOCK_NAMED, .name = "id", .size = BLOCK_BYTES};
    site_store_compactly(site);
    assert_site(site, site_reserve(site, "key", &target.upload), STATUS_OK);
    for (int offset = 5; offset >= 0; offset--)
        assert_site(site, block_commit(start_block(site, target, offset), &site->error), STATUS_OK);
    assert_int_equal(stored_bytes(site->store), 2 * BLOCK_BYTES);

    assert_site(site,
                engine_set_block_list(site->engine, target.upload, &target.name, 1, &site->error),
                STATUS_OK);
    assert_site(site, site_finalize(site, target.upload, BLOCK_BYTES), STATUS_OK);
    site_run(site, TASK_DROP_PARTS);
    assert_int_equal(stored_bytes(site->store), BLOCK_BYTES);
    assert_site(site, site_download(site, target.upload), STATUS_OK);
}

static int64_t disk_bytes_of_shared_part(const struct site *site)
{
    char pattern[PATH_MAX];
    glob_t found;
    struct stat facts;
    text_format(pattern, sizeof pattern, "%s/*/*.part", site->settings->storage_filesystem_path);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(stat(found.gl_pathv[0], &facts), 0);
    globfree(&found);
    return facts.st_blocks * S_BLKSIZE;
}

static void blocks_that_no_row_counts_take_no_space_beside_a_payload(void **state)
{
    struct site *site = *state;
    struct block_target kept = {.kind = BLOCK_NAMED, .name = "kept", .size = BLOCK_BYTES};
    site_store_compactly(site);
    assert_site(site, site_reserve(site, "key", &kept.upload), STATUS_OK);
    const struct block_target large = {kept.upload, BLOCK_NAMED, "other", .size = MIB};
    const struct block_target empty = {kept.upload, BLOCK_NAMED, "other", .size = 0};

    assert_site(site, block_commit(start_block(site, kept, 0), &site->error), STATUS_OK);
    /* This one cannot be cut off the end, since the next lies after it. */
    struct block_writer *late = start_block(site, large, 0);
    assert_site(site, block_commit(start_block(site, large, 0), &site->error), STATUS_OK);
    assert_site(site, block_commit(start_block(site, empty, 0), &site->error), STATUS_OK);
    assert_site(site, engine_set_block_list(site->engine, kept.upload, &kept.name, 1, &site->error),
                STATUS_OK);
    assert_site(site, site_finalize(site, kept.upload, BLOCK_BYTES), STATUS_OK);
    assert_site(site, block_commit(late, &site->error), STATUS_ABSENT);

    assert_in_range(disk_bytes_of_shared_part(site), 0, 2 * BLOCK_BYTES);
    assert_site(site, site_download(site, kept.upload), STATUS_OK);
}

static void a_shared_part_that_was_lost_is_not_made_again_with_a_hole(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    site_store_compactly(site);
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, BLOCK_BYTES), STATUS_OK);
    assert_site(site, store_remove(site->store, upload, NULL, &site->error), STATUS_OK);
    assert_site(site, site_write(site, upload, BLOCK_BYTES, BLOCK_BYTES), STATUS_OK);
    site_restart(site);
    assert_site(site, site_write(site, upload, 2 * BLOCK_BYTES, BLOCK_BYTES), STATUS_OK);
    assert_site(site, site_finalize(site, upload, 3 * BLOCK_BYTES), STATUS_OK);
    assert_site(site, site_lookup(site, "key", &(struct hit){0}), STATUS_ABSENT);
}

static struct part_range *range_for(struct site *site, int64_t index, int64_t size)
{
    struct range_request request = {{{1}}, {PLACE_AT_INDEX, index}, size, PAYLOAD_MAX_BYTES, true};
    struct part_range *range = NULL;
    struct store_writer *writer = NULL;
    assert_site(site, part_range_open(site->engine, &request, &range, &writer, &site->error),
                STATUS_OK);
    store_abort(writer);
    return range;
}

static int64_t offset_given(struct site *site, int64_t index, int64_t size)
{
    struct part_range *range = range_for(site, index, size);
    int64_t offset = part_range_offset(range);
    part_range_close(site->engine, range, size);
    return offset;
}

static void the_toolkits_short_last_block_may_come_first(void **state)
{
    struct site *site = *state;
    site_store_compactly(site);
    struct part_range *broken = range_for(site, 2, 12345);
    assert_int_equal(part_range_offset(broken), 2 * 64 * MIB);
    part_range_close(site->engine, broken, 0);
    assert_int_equal(offset_given(site, 2, 12345), 2 * 64 * MIB);
    assert_int_equal(offset_given(site, 1, 64 * MIB), 64 * MIB);
}

static void blocks_of_an_odd_size_find_their_places_from_the_second_on(void **state)
{
    struct site *site = *state;
    site_store_compactly(site);
    offset_given(site, 1, 12345);
    assert_int_equal(offset_given(site, 3, 12345), 3 * 12345);
    assert_int_equal(offset_given(site, 4, 7), 4 * 12345);
}

static void blocks_share_a_part_behind_a_first_one_that_went_to_the_database(void **state)
{
    struct site *site = *state;
    struct location_id upload;
    site_store_compactly(site);
    assert_site(site, site_reserve(site, "key", &upload), STATUS_OK);
    assert_site(site, site_write(site, upload, 0, KIB), STATUS_OK);
    assert_int_equal(site_database_bytes(site), KIB);
    assert_site(site, site_write(site, upload, KIB, MIB), STATUS_OK);
    assert_true(disk_bytes_of_shared_part(site) >= MIB);
    assert_site(site, site_finalize(site, upload, KIB + MIB), STATUS_OK);
    assert_site(site, site_download(site, upload), STATUS_OK);
    site_settle(site);
    assert_site(site, site_download(site, upload), STATUS_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(payloads_are_right_whatever_happens_and_need_no_merge_if_little_does),
        site_test(blocks_that_come_too_late_change_nothing_and_leave_nothing),
        site_test(a_block_that_is_sent_again_and_again_does_not_fill_the_disk),
        site_test(blocks_that_no_row_counts_take_no_space_beside_a_payload),
        site_test(a_shared_part_that_was_lost_is_not_made_again_with_a_hole),
        site_test(the_toolkits_short_last_block_may_come_first),
        site_test(blocks_of_an_odd_size_find_their_places_from_the_second_on),
        site_test(blocks_share_a_part_behind_a_first_one_that_went_to_the_database),
    };
    return run_on_each_database(tests);
}
