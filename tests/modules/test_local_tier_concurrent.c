/* Reading from a bucket: read-ahead, shared fetches and the local tier. */
#include "base/text.h"
#include "support/replicas.h"

#include <glob.h>
#include <unistd.h>

static struct store *with_tier(struct replicas *replicas, const char *size)
{
    return replicas_restart(replicas, SETTING_LOCAL_CACHE_MAX_SIZE_BYTES, size);
}

/* Reads the payload through `here`, and gives what that cost the bucket. */
static int64_t bytes_fetched_for(struct replicas *replicas, const struct payload *payload)
{
    int64_t before = replicas->bucket->bytes_read;
    assert_readable(replicas->here.store, payload);
    return replicas->bucket->bytes_read - before;
}

/* Counts the matching files in the tier's folder, and applies `change` (unless NULL) to each. */
static size_t for_files(const struct replicas *replicas, const char *pattern,
                        int (*change)(const char *path))
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/local/%s", replicas->here.fixture->folder,
                pattern);
    glob_t found = {0};
    glob(path.text, 0, NULL, &found);
    size_t count = found.gl_pathc;
    for (size_t index = 0; change && index < count; index++)
        assert_int_equal(change(found.gl_pathv[index]), 0);
    globfree(&found);
    return count;
}

static int cut_short(const char *path)
{
    return truncate(path, 1);
}

static void what_was_saved_or_read_here_is_not_fetched_again(void **state)
{
    struct replicas *replicas = *state;
    struct sample own;
    struct sample other;
    sample_save(replicas->here.store, &own, 3, 1000);
    sample_save(replicas->there.store, &other, 1, CHUNK_BYTES + 1);
    assert_int_equal(bytes_fetched_for(replicas, &own.payload), 0);
    assert_int_equal(bytes_fetched_for(replicas, &other.payload), other.payload.size);
    assert_int_equal(bytes_fetched_for(replicas, &other.payload), 0);
}

static void a_payload_stays_local_through_either_kind_of_merge_as_one_span(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas->here.store;
    for (int can_copy = 0; can_copy < 2; can_copy++) {
        replicas->bucket->can_copy = can_copy;
        struct sample sample;
        sample_save(store, &sample, 3, 6 * MIB);
        sample_merge(store, &sample);
        assert_int_equal(replicas->gates[CALL_COPY_PIECE].arrivals, 3 * can_copy);
        struct store_reader *reader = NULL;
        struct span span;
        struct error *error = &replicas->error;
        assert_ok(store_read(store, &sample.merged, 0, sample.merged.size, &reader, error), error);
        assert_ok(store_next(reader, &span, error), error);
        assert_int_equal(span.length, sample.merged.size);
        assert_true(span_matches(span, sample.merged.location, 0));
        store_close_reader(reader);
    }
    assert_int_equal(replicas->bucket->bytes_read, 0);
    assert_int_equal(for_files(replicas, "*", NULL), 2);
}

static void a_merge_in_the_bucket_downloads_nothing(void **state)
{
    struct replicas *replicas = *state;
    replicas->bucket->can_copy = true;
    struct sample sample;
    sample_save(replicas->there.store, &sample, 3, 1000);
    sample_merge(replicas->here.store, &sample);
    assert_int_equal(replicas->bucket->bytes_read, 0);
    assert_readable(replicas->here.store, &sample.merged);
}

static void a_merge_that_fails_leaves_no_upload_and_no_copy(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas->here.store;
    struct error *error = &replicas->error;
    struct sample sample;
    sample_save(store, &sample, 2, 9 * MIB);
    replicas->gates[CALL_PUT_PIECE].is_failing = true;
    assert_status(store_join(store, &sample.payload, NEVER_CANCELLED, error), STATUS_UNAVAILABLE,
                  error);
    assert_int_equal(replicas->bucket->open_uploads, 0);
    assert_status(sample_read(store, &sample.merged, 0, 1, error), STATUS_ABSENT, error);
}

static void the_least_recently_used_copy_goes_first(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = with_tier(replicas, "3000");
    struct sample samples[4];
    for (size_t index = 0; index < 3; index++)
        sample_save(store, &samples[index], 1, 1000);
    assert_readable(store, &samples[0].payload);
    sample_save(store, &samples[3], 1, 1000);
    assert_int_equal(for_files(replicas, "*", NULL), 3);
    assert_int_equal(metric_value(store->runtime->metrics, METRIC_LOCAL_TIER_BYTES), 3000);
    assert_int_equal(bytes_fetched_for(replicas, &samples[0].payload), 0);
    assert_int_equal(bytes_fetched_for(replicas, &samples[2].payload), 0);
    assert_int_equal(bytes_fetched_for(replicas, &samples[1].payload), 1000);
}

static void a_span_outlives_the_removal_of_its_object(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas->here.store;
    struct error *error = &replicas->error;
    struct sample sample;
    sample_save(store, &sample, 1, 1000);
    struct store_reader *reader = NULL;
    struct span span;
    assert_ok(store_read(store, &sample.payload, 0, 1000, &reader, error), error);
    assert_ok(store_next(reader, &span, error), error);
    assert_ok(store_remove(store, sample.payload.location, NULL, error), error);
    assert_true(span_matches(span, sample.payload.location, 0));
    store_close_reader(reader);
    assert_int_equal(for_files(replicas, "*", NULL), 0);
}

static void a_payload_larger_than_the_tier_works_and_displaces_nothing(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = with_tier(replicas, "1MiB");
    struct sample small;
    struct sample large;
    sample_save(store, &small, 1, 1000);
    sample_save(store, &large, 2, 9 * MIB);
    sample_merge(store, &large);
    assert_int_equal(bytes_fetched_for(replicas, &large.merged), large.merged.size);
    assert_int_equal(bytes_fetched_for(replicas, &small.payload), 0);
}

static void a_tier_of_zero_keeps_nothing_not_even_from_before(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    sample_save(replicas->here.store, &sample, 1, 1000);
    sample_save(with_tier(replicas, "0"), &sample, SAMPLE_MAX_PARTS, 1000);
    assert_int_equal(bytes_fetched_for(replicas, &sample.payload), sample.payload.size);
    assert_int_equal(for_files(replicas, "*", NULL), 0);
}

static void a_reader_fetches_many_chunks_at_once_across_extents(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    sample_save(replicas->there.store, &sample, 3, CHUNK_BYTES + 1);
    replicas->gates[CALL_GET].is_held = true;
    struct errand reader;
    errand_start(&reader, errand_read, replicas->here.store, &sample, 0);
    assert_eventually(replicas->gates[CALL_GET].arrivals == 6);
    replicas->gates[CALL_GET].is_held = false;
    assert_ok(errand_finish(&reader), &reader.error);
}

static void the_first_bytes_are_given_out_before_their_chunk_is_whole(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    sample_save(replicas->there.store, &sample, 1, MIB);
    replicas->gates[CALL_GET_REST].is_held = true;
    assert_ok(sample_read(replicas->here.store, &sample.payload, 0, FIRST_BYTES, &replicas->error),
              &replicas->error);
}

static void readers_of_a_cold_payload_share_one_fetch(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    sample_save(replicas->there.store, &sample, 1, CHUNK_BYTES + 1);
    struct errand readers[16];
    for (size_t index = 0; index < COUNT_OF(readers); index++)
        errand_start(&readers[index], errand_read, replicas->here.store, &sample, 0);
    for (size_t index = 0; index < COUNT_OF(readers); index++)
        assert_ok(errand_finish(&readers[index]), &readers[index].error);
    assert_int_equal(replicas->bucket->bytes_read, sample.payload.size);
}

static void after_a_broken_fetch_the_next_reader_carries_on(void **state)
{
    struct replicas *replicas = *state;
    struct error *error = &replicas->error;
    struct sample sample;
    sample_save(replicas->there.store, &sample, 1, MIB);
    replicas->gates[CALL_GET_REST].is_failing = true;
    assert_status(sample_read(replicas->here.store, &sample.payload, MIB - 1, 1, error),
                  STATUS_UNAVAILABLE, error);
    replicas->gates[CALL_GET_REST].is_failing = false;
    assert_readable(replicas->here.store, &sample.payload);
    assert_int_equal(replicas->bucket->bytes_read, MIB);
}

static void a_restart_keeps_complete_copies_and_drops_partial_ones(void **state)
{
    struct replicas *replicas = *state;
    struct sample whole;
    struct sample partial;
    sample_save(replicas->here.store, &whole, 2, 1000);
    sample_save(replicas->there.store, &partial, 1, CHUNK_BYTES + 1);
    assert_ok(sample_read(replicas->here.store, &partial.payload, CHUNK_BYTES, 1, &replicas->error),
              &replicas->error);
    with_tier(replicas, "1GiB");
    assert_int_equal(for_files(replicas, "*", NULL), 2);
    assert_int_equal(bytes_fetched_for(replicas, &whole.payload), 0);
    assert_int_equal(bytes_fetched_for(replicas, &partial.payload), partial.payload.size);
}

static void a_copy_is_synced_in_the_background_after_a_while(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    sample_save(replicas->here.store, &sample, 1, 1000);
    assert_int_equal(for_files(replicas, "*.new", NULL), 1);
    clock_advance(&replicas->here.fixture->clock, 5 * SECOND_MS);
    assert_eventually(for_files(replicas, "*.new", NULL) == 0);
    assert_int_equal(bytes_fetched_for(replicas, &sample.payload), 0);
}

static void a_copy_that_is_still_empty_does_not_make_the_volume_look_larger(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = with_tier(replicas, "1000000GiB");
    struct tier *tier = ((struct remote *)store)->tier;
    int64_t tenth = tier_spare_bytes(tier) * 4 / 10;
    struct copy *first = tier_reserve(tier, &(struct object_key){.object = {1, 4 * tenth}});
    assert_non_null(first);
    /* The step that syncs a copy measures the volume too. */
    struct sample sample;
    sample_save(store, &sample, 1, 1000);
    clock_advance(&replicas->here.fixture->clock, 5 * SECOND_MS);
    assert_eventually(for_files(replicas, "*.new", NULL) == 1);
    assert_null(tier_reserve(tier, &(struct object_key){.object = {2, 5 * tenth / 2}}));
    tier_unpin(tier, first);
}

static void a_copy_that_was_cut_or_removed_is_fetched_again(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    sample_save(replicas->here.store, &sample, 1, 1000);
    assert_int_equal(for_files(replicas, "*", cut_short), 1);
    assert_int_equal(bytes_fetched_for(replicas, &sample.payload), 1000);

    with_tier(replicas, "1GiB");
    assert_int_equal(for_files(replicas, "*", unlink), 1);
    assert_int_equal(for_files(replicas, "", rmdir), 1);
    assert_int_equal(bytes_fetched_for(replicas, &sample.payload), 1000);
}

static void a_second_process_on_one_folder_leaves_the_tier_alone(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    sample_save(replicas->here.store, &sample, 1, 1000);
    struct store *second = NULL;
    assert_ok(remote_open(&replicas->here.fixture->runtime, &replicas->bucket->bucket, &second,
                          &replicas->error),
              &replicas->error);
    assert_readable(second, &sample.payload);
    store_close(second);
    assert_contains(fixture_log(replicas->here.fixture), "the local tier is off");
    assert_int_equal(bytes_fetched_for(replicas, &sample.payload), 0);
}

static enum status read_all_in_turn(struct errand *errand)
{
    enum status status = STATUS_OK;
    for (size_t index = 0; index < 40 && status == STATUS_OK; index++) {
        const struct payload *payload =
            &errand->sample[(index + index / 3 + errand->index) % 4].payload;
        status =
            sample_read(errand->store, payload, (int64_t)index, payload->size / 2, &errand->error);
    }
    return status;
}

static void readers_who_fight_over_a_small_tier_all_get_their_bytes(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = with_tier(replicas, "20000");
    struct sample samples[4];
    for (size_t index = 0; index < COUNT_OF(samples); index++)
        sample_save(store, &samples[index], 6, 4000);
    struct errand readers[6];
    for (size_t index = 0; index < COUNT_OF(readers); index++)
        errand_start(&readers[index], read_all_in_turn, store, samples, index);
    for (size_t index = 0; index < COUNT_OF(readers); index++)
        assert_ok(errand_finish(&readers[index]), &readers[index].error);
    assert_in_range(metric_value(store->runtime->metrics, METRIC_LOCAL_TIER_BYTES), 1, 20000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REPLICAS_TEST(what_was_saved_or_read_here_is_not_fetched_again),
        REPLICAS_TEST(a_payload_stays_local_through_either_kind_of_merge_as_one_span),
        REPLICAS_TEST(a_merge_in_the_bucket_downloads_nothing),
        REPLICAS_TEST(a_merge_that_fails_leaves_no_upload_and_no_copy),
        REPLICAS_TEST(the_least_recently_used_copy_goes_first),
        REPLICAS_TEST(a_span_outlives_the_removal_of_its_object),
        REPLICAS_TEST(a_payload_larger_than_the_tier_works_and_displaces_nothing),
        REPLICAS_TEST(a_tier_of_zero_keeps_nothing_not_even_from_before),
        REPLICAS_TEST(a_reader_fetches_many_chunks_at_once_across_extents),
        REPLICAS_TEST(the_first_bytes_are_given_out_before_their_chunk_is_whole),
        REPLICAS_TEST(readers_of_a_cold_payload_share_one_fetch),
        REPLICAS_TEST(after_a_broken_fetch_the_next_reader_carries_on),
        REPLICAS_TEST(a_restart_keeps_complete_copies_and_drops_partial_ones),
        REPLICAS_TEST(a_copy_is_synced_in_the_background_after_a_while),
        REPLICAS_TEST(a_copy_that_is_still_empty_does_not_make_the_volume_look_larger),
        REPLICAS_TEST(a_copy_that_was_cut_or_removed_is_fetched_again),
        REPLICAS_TEST(a_second_process_on_one_folder_leaves_the_tier_alone),
        REPLICAS_TEST(readers_who_fight_over_a_small_tier_all_get_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
