/* What store.h promises, on every store. */
#include "base/memory.h"
#include "store/remote/remote.h"
#include "support/buckets.h"
#include "support/samples.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

struct subject {
    struct fixture *fixture;
    struct store *store;
    struct error error;
};

/* Changes the default settings; false if its service is not running. */
typedef bool store_choice(struct fixture *fixture);

static bool on_filesystem(struct fixture *fixture)
{
    (void)fixture;
    return true;
}

/* With no local tier, every read reaches the bucket. */
static bool on_s3(struct fixture *fixture)
{
    fixture_set(fixture, SETTING_LOCAL_CACHE_MAX_SIZE_BYTES, "0");
    return fixture_use_s3(fixture);
}

static bool on_gcs(struct fixture *fixture)
{
    fixture_set(fixture, SETTING_LOCAL_CACHE_MAX_SIZE_BYTES, "0");
    return fixture_use_gcs(fixture);
}

static bool on_azure(struct fixture *fixture)
{
    fixture_set(fixture, SETTING_LOCAL_CACHE_MAX_SIZE_BYTES, "0");
    return fixture_use_azure(fixture);
}

struct backend {
    const char *name;
    store_choice *choose;
    bool sync_parts;
};

static const struct backend backends[] = {
    {"filesystem", on_filesystem, false},
    {"filesystem, syncing each Part", on_filesystem, true},
    {"S3", on_s3, false},
    {"S3 with a local tier", fixture_use_s3, false},
    {"GCS", on_gcs, false},
    {"Azure", on_azure, false},
};

static int open_subject(void **state)
{
    const struct backend *backend = *state;
    struct subject *subject = allocate(sizeof *subject);
    subject->fixture = fixture_open(REAL_CLOCK);
    *state = subject;
    if (backend->choose(subject->fixture))
        assert_ok(store_open(&subject->fixture->runtime, backend->sync_parts, &subject->store,
                             &subject->error),
                  &subject->error);
    return 0;
}

static int close_subject(void **state)
{
    struct subject *subject = *state;
    store_close(subject->store);
    fixture_close(subject->fixture);
    free(subject);
    return 0;
}

static struct store *store_of(void **state)
{
    struct store *store = ((struct subject *)*state)->store;
    if (!store)
        skip();
    return store;
}

struct census {
    struct stored_location locations[8];
    size_t count;
    size_t most;
};

static bool note_location(void *context, const struct stored_location *location)
{
    struct census *census = context;
    census->locations[census->count++] = *location;
    return census->count < census->most;
}

static struct census take_census(struct store *store)
{
    struct error error;
    struct census census = {.most = COUNT_OF(census.locations)};
    assert_ok(store_walk(store, note_location, &census, &error), &error);
    return census;
}

static void assert_check(struct store *store, const struct sample *sample, struct object object,
                         enum status expected)
{
    struct error error;
    assert_status(store_check(store, sample->payload.location, object, &error), expected, &error);
}

static void parts_of_any_size_read_back(void **state)
{
    struct store *store = store_of(state);
    const int64_t sizes[] = {1, MIB - 1, CHUNK_BYTES, 16 * MIB + 1};
    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        struct sample sample;
        sample_save(store, &sample, 1, sizes[index]);
        assert_readable(store, &sample.payload);
    }
}

static void an_empty_part_is_an_object_too(void **state)
{
    struct store *store = store_of(state);
    struct sample sample;
    sample_save(store, &sample, 1, 0);
    assert_check(store, &sample, sample.extents[0].object, STATUS_OK);
}

static void ranges_start_and_end_anywhere(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct sample sample;
    sample_save(store, &sample, 3, 1000);
    const int64_t edges[] = {0, 1, 999, 1000, 1001, 2000, 2999, 3000};
    for (size_t from = 0; from < COUNT_OF(edges); from++)
        for (size_t to = from + 1; to < COUNT_OF(edges); to++)
            assert_ok(
                sample_read(store, &sample.payload, edges[from], edges[to] - edges[from], &error),
                &error);
}

static void extents_may_be_slices_of_parts(void **state)
{
    struct store *store = store_of(state);
    struct sample sample;
    sample_save(store, &sample, 2, 1000);
    struct object first = sample.extents[0].object;
    struct object second = sample.extents[1].object;
    const struct extent slices[] = {{first, 0, 300}, {first, 300, 700}, {second, 0, 10}};
    sample.payload =
        (struct payload){sample.payload.location, 1010, slices, COUNT_OF(slices), NULL};
    sample.merged.size = sample.whole.length = sample.whole.object.size = 1010;
    assert_readable(store, &sample.payload);
    sample_merge(store, &sample);
    assert_readable(store, &sample.merged);
}

static void a_missing_object_or_a_wrong_size_is_absent(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct sample sample;
    sample_save(store, &sample, 1, 100);
    assert_check(store, &sample, (struct object){1, 100}, STATUS_OK);
    const struct object wrong[] = {{1, 99}, {1, 101}, {2, 100}, {MERGED_OBJECT, 100}};
    for (size_t index = 0; index < COUNT_OF(wrong); index++) {
        sample.extents[0].object = wrong[index];
        assert_status(sample_read(store, &sample.payload, 0, 50, &error), STATUS_ABSENT, &error);
        assert_check(store, &sample, wrong[index], STATUS_ABSENT);
    }
    assert_int_equal(metric_value(store->runtime->metrics, METRIC_STORE_ERRORS), 0);
}

static void an_aborted_part_leaves_nothing(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct store_writer *writer = NULL;
    assert_ok(store_create(store, (struct location_id){{1}}, 1, &writer, &error), &error);
    assert_ok(store_append(writer, bytes_of_text("half"), &error), &error);
    store_abort(writer);
    assert_int_equal(take_census(store).count, 0);
}

/* Writes past that size fail, as on a volume that has filled. */
static void limit_files(rlim_t bytes)
{
    struct rlimit limit;
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

/* Writes are gathered, so the one that fails may come with a later piece, or after the last. */
static void a_failed_write_to_the_disk_gives_no_short_part_and_no_wrong_bytes(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    const int64_t size = 600 * KIB;
    const rlim_t limits[] = {100 * KIB, 300 * KIB, size - 1};
    for (size_t index = 0; index < COUNT_OF(limits); index++) {
        struct sample saved;
        struct sample refused;
        sample_save(store, &saved, 2, size / 2);
        sample_merge(store, &saved);
        sample_make(&refused, 1, size);

        limit_files(limits[index]);
        enum status written = sample_write(store, &refused, 0, &error);
        enum status read = sample_read(store, &saved.merged, 0, size, &error);
        limit_files(RLIM_INFINITY);
        assert_int_not_equal(written, STATUS_OK);
        assert_int_not_equal(read, STATUS_INVALID);
        assert_readable(store, &saved.merged);
        assert_int_equal(take_census(store).count, index + 1);
    }
}

static void a_join_gives_the_same_bytes_and_spares_the_parts(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    /* Too many for one compose; large enough to be copied in S3; too small for that. */
    const struct {
        size_t count;
        int64_t size;
    } shapes[] = {{35, 100}, {2, 5 * MIB}, {5, 4 * MIB - 1}};
    for (size_t index = 0; index < COUNT_OF(shapes); index++) {
        struct sample sample;
        sample_save(store, &sample, shapes[index].count, shapes[index].size);
        assert_ok(store_join(store, &sample.payload, NEVER_CANCELLED, &error), &error);
        assert_check(store, &sample, sample.whole.object, STATUS_OK);
        assert_readable(store, &sample.merged);
        struct census census = take_census(store);
        assert_int_equal(census.locations[0].object_count, shapes[index].count + 1);
        assert_ok(store_remove(store, sample.payload.location, NULL, &error), &error);
    }
}

static void a_join_can_be_done_again(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct sample sample;
    sample_save(store, &sample, 2, 100);
    assert_ok(store_join(store, &sample.payload, NEVER_CANCELLED, &error), &error);
    sample_merge(store, &sample);
    assert_readable(store, &sample.merged);
}

static bool is_out_of_credit(void *context)
{
    return --*(atomic_int *)context < 0;
}

static void a_join_that_is_stopped_at_any_step_leaves_nothing(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct sample sample;
    sample_save(store, &sample, 3, 256 * KIB);
    for (int steps = 0;; steps++) {
        atomic_int credit = steps;
        enum status status = store_join(store, &sample.payload,
                                        (struct cancellation){is_out_of_credit, &credit}, &error);
        if (credit >= 0) {
            assert_ok(status, &error);
            assert_true(steps > 3);
            break;
        }
        assert_status(status, STATUS_CONFLICT, &error);
        assert_int_equal(take_census(store).locations[0].object_count, 3);
    }
}

static void a_join_with_a_missing_part_is_absent(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    const int64_t sizes[] = {100, 5 * MIB};
    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        struct sample sample;
        sample_save(store, &sample, 2, sizes[index]);
        assert_ok(store_remove_part(store, sample.payload.location, 2, &error), &error);
        assert_status(store_join(store, &sample.payload, NEVER_CANCELLED, &error), STATUS_ABSENT,
                      &error);
        assert_check(store, &sample, sample.whole.object, STATUS_ABSENT);
    }
}

static void a_removal_spares_what_is_kept_and_other_locations(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct sample sample;
    struct sample other;
    sample_save(store, &sample, 3, 100);
    sample_save(store, &other, 2, 100);
    struct location_id location = sample.payload.location;
    assert_ok(store_join(store, &sample.payload, NEVER_CANCELLED, &error), &error);

    assert_ok(store_remove(store, location, &sample.extents[1].object, &error), &error);
    assert_check(store, &sample, sample.extents[0].object, STATUS_ABSENT);
    assert_check(store, &sample, sample.extents[1].object, STATUS_OK);
    assert_status(sample_read(store, &sample.merged, 0, 1, &error), STATUS_ABSENT, &error);

    for (int repeat = 0; repeat < 2; repeat++) {
        assert_ok(store_remove(store, location, NULL, &error), &error);
        assert_ok(store_remove_part(store, location, 2, &error), &error);
    }
    assert_int_equal(take_census(store).count, 1);
    assert_readable(store, &other.payload);
}

static void a_walk_sums_up_each_location_once(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct sample samples[3];
    for (size_t index = 0; index < COUNT_OF(samples); index++)
        sample_save(store, &samples[index], index + 1, 10);
    assert_ok(store_write_marker(store, bytes_of_text("not a location"), &error), &error);

    struct census census = take_census(store);
    assert_int_equal(census.count, COUNT_OF(samples));
    int64_t now_ms = clock_now(store->runtime->clock);
    for (size_t index = 0; index < census.count; index++) {
        const struct stored_location *found = &census.locations[index];
        assert_in_range(found->object_count, 1, COUNT_OF(samples));
        const struct payload *saved = &samples[found->object_count - 1].payload;
        assert_true(location_id_equal(found->id, saved->location));
        assert_int_equal(found->bytes, saved->size);
        assert_in_range(found->newest_ms, now_ms - 10 * MINUTE_MS, now_ms + MINUTE_MS);
    }

    census = (struct census){.most = 1};
    assert_ok(store_walk(store, note_location, &census, &error), &error);
    assert_int_equal(census.count, 1);
}

static bool remove_location(void *context, const struct stored_location *location)
{
    struct error error;
    assert_ok(store_remove(context, location->id, NULL, &error), &error);
    return true;
}

static void a_walk_may_remove_as_it_goes(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct sample sample;
    for (int index = 0; index < 4; index++)
        sample_save(store, &sample, 2, 10);
    assert_ok(store_walk(store, remove_location, store, &error), &error);
    assert_int_equal(take_census(store).count, 0);
}

static void the_marker_is_absent_and_then_what_was_last_written(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct buffer marker = buffer_with_limit(KIB);
    assert_status(store_read_marker(store, &marker, &error), STATUS_ABSENT, &error);
    assert_ok(store_write_marker(store, bytes_of_text("a longer first one"), &error), &error);
    assert_ok(store_write_marker(store, bytes_of_text("second"), &error), &error);
    assert_ok(store_read_marker(store, &marker, &error), &error);
    assert_string_equal(buffer_text(&marker), "second");
    buffer_free(&marker);
}

static void many_threads_write_and_read_one_location(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct sample sample;
    struct errand errands[8];
    sample_make(&sample, COUNT_OF(errands), 100 * KIB);
    for (size_t index = 0; index < COUNT_OF(errands); index++)
        errand_start(&errands[index], errand_write, store, &sample, index);
    for (size_t index = 0; index < COUNT_OF(errands); index++)
        assert_ok(errand_finish(&errands[index]), &errands[index].error);
    assert_ok(store_confirm(store, &sample.payload, &error), &error);
    for (size_t index = 0; index < COUNT_OF(errands); index++)
        errand_start(&errands[index], index % 2 ? errand_read : errand_check, store, &sample, 0);
    for (size_t index = 0; index < COUNT_OF(errands); index++)
        assert_ok(errand_finish(&errands[index]), &errands[index].error);
}

static struct store_writer *write_range(struct store *store, struct shared_range range,
                                        const char *text)
{
    struct error error;
    struct store_writer *writer = NULL;
    assert_ok(store_open_range(store, range, &writer, &error), &error);
    assert_ok(store_append(writer, bytes_of_text(text), &error), &error);
    return writer;
}

static void assert_object_holds(struct store *store, struct location_id location, int64_t name,
                                const char *text)
{
    struct error error;
    const int64_t size = (int64_t)strlen(text);
    const struct payload payload = {location, size, &(struct extent){{name, size}, 0, size}, 1,
                                    NULL};
    struct store_reader *reader = NULL;
    struct span span;
    char found[32] = "";
    assert_ok(store_read(store, &payload, 0, size, &reader, &error), &error);
    assert_ok(store_next(reader, &span, &error), &error);
    assert_int_equal(pread(span.descriptor, found, span.length, span.offset), size);
    assert_string_equal(found, text);
    store_close_reader(reader);
}

static void ranges_of_a_shared_part_are_written_in_any_order_and_outlive_an_abort(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    const struct location_id location = {{7}};
    struct store_writer *last = write_range(store, (struct shared_range){location, 6, true}, "ghi");
    struct store_writer *first =
        write_range(store, (struct shared_range){location, 0, false}, "abc");
    assert_ok(store_commit(last, &error), &error);
    store_abort(write_range(store, (struct shared_range){location, 3, false}, "XX"));
    assert_ok(
        store_commit(write_range(store, (struct shared_range){location, 3, false}, "def"), &error),
        &error);
    assert_ok(store_commit(first, &error), &error);
    assert_object_holds(store, location, SHARED_PART, "abcdefghi");
    assert_int_equal(take_census(store).locations[0].object_count, 1);

    assert_ok(store_check(store, location, (struct object){SHARED_PART, 8}, &error), &error);
    assert_status(store_check(store, location, (struct object){SHARED_PART, 10}, &error),
                  STATUS_ABSENT, &error);
}

static void a_shared_part_has_one_creator_and_trimming_never_lengthens_it(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    struct store_writer *refused = NULL;
    struct shared_range range = {{{7}}, 0, true};
    assert_ok(store_commit(write_range(store, range, "abcdef"), &error), &error);
    assert_status(store_open_range(store, range, &refused, &error), STATUS_EXISTS, &error);

    assert_ok(store_trim_shared(store, range.location, 4, &error), &error);
    assert_ok(store_trim_shared(store, range.location, 100, &error), &error);
    assert_int_equal(take_census(store).locations[0].bytes, 4);
    assert_object_holds(store, range.location, SHARED_PART, "abcd");

    assert_ok(store_trim_shared(store, range.location, 0, &error), &error);
    range.creates_part = false;
    assert_status(store_open_range(store, range, &refused, &error), STATUS_ABSENT, &error);
    assert_int_equal(take_census(store).count, 0);
}

static void a_shared_part_is_joined_walked_and_removed_along_with_other_parts(void **state)
{
    struct store *store = store_of(state);
    struct error error;
    const struct location_id location = {{7}};
    struct store_writer *own = NULL;
    assert_ok(
        store_commit(write_range(store, (struct shared_range){location, 0, true}, "efab"), &error),
        &error);
    assert_ok(store_create(store, location, 1, &own, &error), &error);
    assert_ok(store_append(own, bytes_of_text("cd"), &error), &error);
    assert_ok(store_commit(own, &error), &error);

    const struct object shared = {SHARED_PART, 4};
    const struct extent extents[] = {{shared, 2, 2}, {{1, 2}, 0, 2}, {shared, 0, 2}};
    const struct payload payload = {location, 6, extents, COUNT_OF(extents), NULL};
    assert_ok(store_join(store, &payload, NEVER_CANCELLED, &error), &error);
    assert_object_holds(store, location, MERGED_OBJECT, "abcdef");
    struct census census = take_census(store);
    assert_int_equal(census.count, 1);
    assert_int_equal(census.locations[0].bytes, 4 + 2 + 6);

    assert_ok(store_remove(store, location, &shared, &error), &error);
    assert_int_equal(take_census(store).locations[0].bytes, 4);
    assert_ok(store_remove(store, location, NULL, &error), &error);
    assert_int_equal(take_census(store).count, 0);
}

#define CONTRACT(test) \
    cmocka_unit_test_prestate_setup_teardown(test, open_subject, close_subject, (void *)backend)

static int run_contract(const struct backend *backend)
{
    const struct CMUnitTest tests[] = {
        CONTRACT(parts_of_any_size_read_back),
        CONTRACT(an_empty_part_is_an_object_too),
        CONTRACT(ranges_start_and_end_anywhere),
        CONTRACT(extents_may_be_slices_of_parts),
        CONTRACT(a_missing_object_or_a_wrong_size_is_absent),
        CONTRACT(an_aborted_part_leaves_nothing),
        CONTRACT(a_failed_write_to_the_disk_gives_no_short_part_and_no_wrong_bytes),
        CONTRACT(a_join_gives_the_same_bytes_and_spares_the_parts),
        CONTRACT(a_join_can_be_done_again),
        CONTRACT(a_join_that_is_stopped_at_any_step_leaves_nothing),
        CONTRACT(a_join_with_a_missing_part_is_absent),
        CONTRACT(a_removal_spares_what_is_kept_and_other_locations),
        CONTRACT(a_walk_sums_up_each_location_once),
        CONTRACT(a_walk_may_remove_as_it_goes),
        CONTRACT(the_marker_is_absent_and_then_what_was_last_written),
        CONTRACT(many_threads_write_and_read_one_location),
    };
    const struct CMUnitTest sharing_tests[] = {
        CONTRACT(ranges_of_a_shared_part_are_written_in_any_order_and_outlive_an_abort),
        CONTRACT(a_shared_part_has_one_creator_and_trimming_never_lengthens_it),
        CONTRACT(a_shared_part_is_joined_walked_and_removed_along_with_other_parts),
    };
    print_message("On %s:\n", backend->name);
    int failures = cmocka_run_group_tests_name(backend->name, tests, NULL, NULL);
    if (backend->choose == on_filesystem)
        failures += cmocka_run_group_tests_name(backend->name, sharing_tests, NULL, NULL);
    return failures;
}

int main(void)
{
    int failures = 0;
    for (size_t index = 0; index < COUNT_OF(backends); index++)
        failures += run_contract(&backends[index]);
    return failures > 0;
}
