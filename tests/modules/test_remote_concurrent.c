/* Writing to a bucket and asking it: the spool, the backlog, checks, the prefix and the probe. */
#include "base/text.h"
#include "support/replicas.h"

/* For showing that a call waits: a slow machine can only make such a test pass. */
#define A_WHILE_MS 50

static int object_count(struct replicas *replicas)
{
    return memory_bucket_count(replicas->bucket, "");
}

/* Commits the first `count` Parts of a new sample while the bucket takes none. */
static void build_backlog(struct replicas *replicas, struct sample *sample, size_t count)
{
    replicas->gates[CALL_PUT].is_held = true;
    sample_make(sample, SAMPLE_MAX_PARTS, 100);
    for (size_t index = 0; index < count; index++)
        assert_ok(sample_write(replicas->here.store, sample, index, &replicas->error),
                  &replicas->error);
    sample->payload.extent_count = count;
    sample->payload.size = (int64_t)count * 100;
}

static void assert_waits_for_the_bucket(struct replicas *replicas, struct errand *errand)
{
    sleep_ms(A_WHILE_MS);
    assert_false(errand->is_done);
    replicas->gates[CALL_PUT].is_held = false;
    assert_ok(errand_finish(errand), &errand->error);
}

static void parts_are_acknowledged_early_and_confirmed_with_no_request(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    build_backlog(replicas, &sample, 10);
    assert_eventually(replicas->gates[CALL_PUT].arrivals == 10);
    struct errand finalize;
    errand_start(&finalize, errand_confirm, replicas->here.store, &sample, 0);
    assert_waits_for_the_bucket(replicas, &finalize);
    assert_int_equal(object_count(replicas), 10);
    assert_int_equal(replicas->gates[CALL_LIST].arrivals + replicas->gates[CALL_STAT].arrivals, 0);
}

static void another_replica_confirms_by_listing(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    build_backlog(replicas, &sample, 3);
    struct errand finalize;
    errand_start(&finalize, errand_confirm, replicas->there.store, &sample, 0);
    assert_eventually(replicas->gates[CALL_LIST].arrivals > 1);
    assert_waits_for_the_bucket(replicas, &finalize);
    assert_readable(replicas->there.store, &sample.payload);
}

static enum status confirm_past_the_deadline(struct replica *replica, const struct sample *sample)
{
    struct errand finalize;
    errand_start(&finalize, errand_confirm, replica->store, sample, 0);
    assert_eventually((clock_advance(&replica->fixture->clock, MINUTE_MS), finalize.is_done));
    return errand_finish(&finalize);
}

static void confirming_gives_up_at_a_deadline(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    build_backlog(replicas, &sample, 1);
    assert_int_equal(confirm_past_the_deadline(&replicas->there, &sample), STATUS_ABSENT);
    assert_int_equal(confirm_past_the_deadline(&replicas->here, &sample), STATUS_UNAVAILABLE);
}

static void a_removed_part_or_one_of_another_size_is_not_confirmed(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas->here.store;
    struct sample sample;
    sample_save(store, &sample, 1, 100);
    sample.extents[0].object.size = 101;
    assert_int_equal(confirm_past_the_deadline(&replicas->here, &sample), STATUS_ABSENT);
    sample.extents[0].object.size = 100;
    assert_ok(store_remove_part(store, sample.payload.location, 1, &replicas->error),
              &replicas->error);
    assert_int_equal(confirm_past_the_deadline(&replicas->here, &sample), STATUS_ABSENT);
}

static void a_commit_waits_behind_an_old_backlog(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    build_backlog(replicas, &sample, 1);
    clock_advance(&replicas->here.fixture->clock, 5 * SECOND_MS + 1);
    struct errand writer;
    errand_start(&writer, errand_write, replicas->here.store, &sample, 1);
    assert_waits_for_the_bucket(replicas, &writer);
}

static void a_commit_waits_behind_a_long_backlog(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    for (int index = 0; index < 8; index++)
        build_backlog(replicas, &sample, 32);
    struct errand writer;
    errand_start(&writer, errand_write, replicas->here.store, &sample, 32);
    assert_waits_for_the_bucket(replicas, &writer);
}

static void a_writer_waits_for_room_in_the_spool(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas_restart(replicas, SETTING_SPOOL_MAX_SIZE_BYTES, "600");
    struct sample sample;
    build_backlog(replicas, &sample, 6);
    assert_int_equal(metric_value(store->runtime->metrics, METRIC_SPOOL_BYTES), 600);
    struct errand writer;
    errand_start(&writer, errand_write, store, &sample, 6);
    assert_waits_for_the_bucket(replicas, &writer);
    assert_eventually(metric_value(store->runtime->metrics, METRIC_SPOOL_BYTES) == 0);
}

static void writers_that_overfill_the_spool_together_all_finish(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas_restart(replicas, SETTING_SPOOL_MAX_SIZE_BYTES, "256KiB");
    struct errand writers[20];
    struct sample sample;
    sample_make(&sample, COUNT_OF(writers), 256 * KIB);
    for (size_t index = 0; index < COUNT_OF(writers); index++)
        errand_start(&writers[index], errand_write, store, &sample, index);
    for (size_t index = 0; index < COUNT_OF(writers); index++)
        assert_ok(errand_finish(&writers[index]), &writers[index].error);

    sample_make(&sample, 1, 256 * KIB + 1);
    assert_status(sample_write(store, &sample, 0, &replicas->error), STATUS_TOO_LARGE,
                  &replicas->error);
    assert_contains(replicas->error.message, "SPOOL_MAX_SIZE_BYTES");
}

static void stalled_writers_give_way_and_never_commit(void **state)
{
    struct replicas *replicas = *state;
    struct error *error = &replicas->error;
    struct store *store = replicas_restart(replicas, SETTING_SPOOL_MAX_SIZE_BYTES, "64KiB");
    static const char zeros[32 * KIB];
    struct store_writer *stalled[4];
    for (size_t index = 0; index < COUNT_OF(stalled); index++) {
        assert_ok(store_create(store, (struct location_id){{1}}, (int64_t)index + 1,
                               &stalled[index], error),
                  error);
        assert_ok(store_append(stalled[index], BYTES_OF(zeros), error), error);
    }
    struct sample sample;
    sample_save(store, &sample, 1, 1);

    struct errand writer;
    sample_make(&sample, 1, 48 * KIB);
    errand_start(&writer, errand_write, store, &sample, 0);
    sleep_ms(A_WHILE_MS);
    assert_false(writer.is_done);
    /* A trickle is no progress. */
    clock_advance(&replicas->here.fixture->clock, 4 * SECOND_MS);
    assert_ok(store_append(stalled[0], bytes_of_text("."), error), error);
    clock_advance(&replicas->here.fixture->clock, SECOND_MS);
    assert_ok(errand_finish(&writer), &writer.error);
    assert_ok(store_confirm(store, &sample.payload, error), error);
    assert_readable(replicas->there.store, &sample.payload);

    assert_status(store_append(stalled[0], bytes_of_text("."), error), STATUS_UNAVAILABLE, error);
    assert_status(store_commit(stalled[0], error), STATUS_UNAVAILABLE, error);
    assert_contains(error->message, "stalled");
    /* No more were dropped than it took. */
    for (size_t index = 1; index < COUNT_OF(stalled); index++)
        assert_ok(store_commit(stalled[index], error), error);
    assert_eventually(metric_value(store->runtime->metrics, METRIC_SPOOL_BYTES) == 0);
}

static void in_an_outage_acknowledged_parts_are_retried_and_new_ones_refused(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas->here.store;
    struct error *error = &replicas->error;
    struct sample sample;
    build_backlog(replicas, &sample, 1);
    replicas->gates[CALL_PUT].is_failing = true;
    replicas->gates[CALL_PUT].is_held = false;
    assert_eventually(replicas->gates[CALL_PUT].arrivals > 1);
    assert_status(sample_write(store, &sample, 1, error), STATUS_UNAVAILABLE, error);
    assert_contains(error->message, "the bucket says no");

    replicas->gates[CALL_PUT].is_failing = false;
    assert_ok(store_confirm(store, &sample.payload, error), error);
    assert_int_equal(object_count(replicas), 1);
}

static void a_part_that_is_given_up_is_logged_and_never_confirmed(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    build_backlog(replicas, &sample, 1);
    replicas->gates[CALL_PUT].is_failing = true;
    replicas->gates[CALL_PUT].is_held = false;
    clock_advance(&replicas->here.fixture->clock, 20 * SECOND_MS);
    assert_eventually(strstr(fixture_log(replicas->here.fixture), "did not reach the bucket"));
    assert_int_equal(confirm_past_the_deadline(&replicas->here, &sample), STATUS_ABSENT);
    assert_status(sample_read(replicas->here.store, &sample.payload, 0, 1, &replicas->error),
                  STATUS_ABSENT, &replicas->error);
}

static enum status close_store(struct errand *errand)
{
    store_close(errand->store);
    return STATUS_OK;
}

static void closing_sends_the_whole_backlog(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    build_backlog(replicas, &sample, SAMPLE_MAX_PARTS);
    struct errand closer;
    errand_start(&closer, close_store, replicas->here.store, NULL, 0);
    replicas->here.store = NULL;
    assert_waits_for_the_bucket(replicas, &closer);
    assert_readable(replicas->there.store, &sample.payload);
}

static enum status remove_location(struct errand *errand)
{
    return store_remove(errand->store, errand->sample->payload.location, NULL, &errand->error);
}

static void no_part_lands_after_its_location_was_removed(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    build_backlog(replicas, &sample, SAMPLE_MAX_PARTS);
    assert_eventually(replicas->gates[CALL_PUT].arrivals > 0);
    struct errand remover;
    errand_start(&remover, remove_location, replicas->here.store, &sample, 0);
    assert_waits_for_the_bucket(replicas, &remover);
    assert_int_equal(object_count(replicas), 0);
}

static void a_commit_waits_behind_a_heavy_backlog(void **state)
{
    struct replicas *replicas = *state;
    struct sample sample;
    sample_make(&sample, 5, 13 * MIB);
    replicas->gates[CALL_PUT].is_held = true;
    for (size_t index = 0; index < 4; index++)
        assert_ok(sample_write(replicas->here.store, &sample, index, &replicas->error),
                  &replicas->error);
    struct errand writer;
    errand_start(&writer, errand_write, replicas->here.store, &sample, 4);
    assert_eventually(replicas->gates[CALL_PUT].arrivals == 5);
    assert_waits_for_the_bucket(replicas, &writer);
}

static void a_large_part_goes_as_pieces_at_once_and_holds_up_no_small_one(void **state)
{
    struct replicas *replicas = *state;
    struct sample large;
    struct sample small;
    sample_make(&large, 1, 16 * MIB + 1);
    replicas->gates[CALL_PUT_PIECE].is_held = true;
    struct errand writer;
    errand_start(&writer, errand_write, replicas->here.store, &large, 0);
    assert_eventually(replicas->gates[CALL_PUT_PIECE].arrivals == 2);
    clock_advance(&replicas->here.fixture->clock, MINUTE_MS);
    build_backlog(replicas, &small, 1);

    replicas->gates[CALL_PUT_PIECE].is_held = false;
    assert_ok(errand_finish(&writer), &writer.error);
    assert_readable(replicas->there.store, &large.payload);
    assert_ok(store_confirm(replicas->here.store, &large.payload, &replicas->error),
              &replicas->error);
    assert_int_equal(replicas->gates[CALL_LIST].arrivals, 0);
}

static void checks_share_a_request_but_never_one_that_began_before_them(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas->here.store;
    struct gate *gate = &replicas->gates[CALL_STAT];
    struct sample sample;
    sample_save(store, &sample, 1, 100);
    gate->is_held = true;
    struct errand first;
    errand_start(&first, errand_check, store, &sample, 0);
    assert_eventually(gate->arrivals == 1);

    struct object_key key = {sample.payload.location, sample.extents[0].object};
    memory_bucket_lose(replicas->bucket, remote_object_name((struct remote *)store, &key).text);
    struct errand later[16];
    for (size_t index = 0; index < COUNT_OF(later); index++)
        errand_start(&later[index], errand_check, store, &sample, 0);
    sleep_ms(A_WHILE_MS);
    assert_int_equal(gate->arrivals, 1);
    gate->is_held = false;
    assert_ok(errand_finish(&first), &first.error);
    for (size_t index = 0; index < COUNT_OF(later); index++)
        assert_status(errand_finish(&later[index]), STATUS_ABSENT, &later[index].error);
}

static void an_outage_is_doubt_though_the_bytes_are_local(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas->here.store;
    struct error *error = &replicas->error;
    struct sample sample;
    sample_save(store, &sample, 1, 100);
    for (int call = 0; call < CALL_KINDS; call++)
        replicas->gates[call].is_failing = true;
    assert_status(store_check(store, sample.payload.location, sample.extents[0].object, error),
                  STATUS_UNAVAILABLE, error);
    assert_status(store_confirm(replicas->there.store, &sample.payload, error), STATUS_UNAVAILABLE,
                  error);
    assert_readable(store, &sample.payload);
}

static bool sweep(void *context, const struct stored_location *location)
{
    struct error error;
    assert_ok(store_remove(context, location->id, NULL, &error), &error);
    return true;
}

static void a_sweep_takes_all_that_is_ours_and_nothing_else(void **state)
{
    struct replicas *replicas = *state;
    struct store *store = replicas->here.store;
    const char *const theirs[] = {
        "0123456789abcdef0123456789abcdef/merged",
        "gh-actions-cache/0123456789abcdef0123456789abcdef",
        "gh-actions-cache/0123456789abcdef0123456789abcdef0/merged",
        "gh-actions-cache/1234567890/merged",
        "gh-actions-cache/0123456789abcdef0123456789abcdef/merged.json",
        "gh-actions-cache/0123456789abcdef0123456789abcdef/parts/list",
        "gh-actions-cache/d41d8cd98f00b204e9800998ecf8427e/photo",
    };
    for (size_t index = 0; index < COUNT_OF(theirs); index++)
        memory_bucket_plant(replicas->bucket, theirs[index], bytes_of_text("theirs"));
    for (int index = 0; index < 501; index++) {
        char name[BUCKET_NAME_BYTES];
        text_format(name, sizeof name,
                    "gh-actions-cache/0123456789abcdef0123456789abcdef/merged.%d", index);
        memory_bucket_plant(replicas->bucket, name, bytes_of_text("left over"));
    }
    assert_ok(store_walk(store, sweep, store, &replicas->error), &replicas->error);
    assert_int_equal(object_count(replicas), COUNT_OF(theirs));
    assert_int_equal(replicas->gates[CALL_REMOVE].arrivals, 2);
    assert_int_equal(replicas->bucket->aborted_before_ms, FIXTURE_START_MS - DAY_MS);
}

static void the_prefix_works_however_its_slashes_are_written(void **state)
{
    struct replicas *replicas = *state;
    const char *const cases[][2] = {
        {"one", "one/" MARKER_NAME}, {"/two/.d//", "two/.d/" MARKER_NAME}, {"/", MARKER_NAME}};
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct store *store = replicas_restart(replicas, SETTING_STORAGE_PREFIX, cases[index][0]);
        assert_ok(store_write_marker(store, bytes_of_text("ours"), &replicas->error),
                  &replicas->error);
        assert_int_equal(memory_bucket_count(replicas->bucket, cases[index][1]), 1);
    }
    assert_int_equal(object_count(replicas), COUNT_OF(cases));
}

static void assert_refused(struct replicas *replicas, enum status expected, const char *cause)
{
    struct store *store = NULL;
    assert_status(remote_open(&replicas->here.fixture->runtime, &replicas->bucket->bucket, &store,
                              &replicas->error),
                  expected, &replicas->error);
    assert_contains(replicas->error.message, cause);
}

static void a_prefix_that_a_proxy_might_rewrite_is_refused(void **state)
{
    struct replicas *replicas = *state;
    const char *const prefixes[] = {"a//b", "./a", "a/.."};
    for (size_t index = 0; index < COUNT_OF(prefixes); index++) {
        fixture_set(replicas->here.fixture, SETTING_STORAGE_PREFIX, prefixes[index]);
        assert_refused(replicas, STATUS_INVALID, "STORAGE_PREFIX");
    }
}

static void the_probe_names_what_it_cannot_do_and_cleans_up(void **state)
{
    struct replicas *replicas = *state;
    const struct {
        enum bucket_call call;
        const char *cause;
    } cases[] = {
        {CALL_PUT, "cannot write to the bucket: the bucket says no"},
        {CALL_GET, "cannot read from"},
        {CALL_LIST, "cannot list"},
        {CALL_REMOVE, "cannot delete from"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_int_equal(object_count(replicas), 0);
        replicas->gates[cases[index].call].is_failing = true;
        assert_refused(replicas, STATUS_UNAVAILABLE, cases[index].cause);
        replicas->gates[cases[index].call].is_failing = false;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REPLICAS_TEST(parts_are_acknowledged_early_and_confirmed_with_no_request),
        REPLICAS_TEST(another_replica_confirms_by_listing),
        REPLICAS_TEST(confirming_gives_up_at_a_deadline),
        REPLICAS_TEST(a_removed_part_or_one_of_another_size_is_not_confirmed),
        REPLICAS_TEST(a_commit_waits_behind_an_old_backlog),
        REPLICAS_TEST(a_commit_waits_behind_a_long_backlog),
        REPLICAS_TEST(a_writer_waits_for_room_in_the_spool),
        REPLICAS_TEST(writers_that_overfill_the_spool_together_all_finish),
        REPLICAS_TEST(stalled_writers_give_way_and_never_commit),
        REPLICAS_TEST(in_an_outage_acknowledged_parts_are_retried_and_new_ones_refused),
        REPLICAS_TEST(a_part_that_is_given_up_is_logged_and_never_confirmed),
        REPLICAS_TEST(closing_sends_the_whole_backlog),
        REPLICAS_TEST(no_part_lands_after_its_location_was_removed),
        REPLICAS_TEST(a_commit_waits_behind_a_heavy_backlog),
        REPLICAS_TEST(a_large_part_goes_as_pieces_at_once_and_holds_up_no_small_one),
        REPLICAS_TEST(checks_share_a_request_but_never_one_that_began_before_them),
        REPLICAS_TEST(an_outage_is_doubt_though_the_bytes_are_local),
        REPLICAS_TEST(a_sweep_takes_all_that_is_ours_and_nothing_else),
        REPLICAS_TEST(the_prefix_works_however_its_slashes_are_written),
        REPLICAS_TEST(a_prefix_that_a_proxy_might_rewrite_is_refused),
        REPLICAS_TEST(the_probe_names_what_it_cannot_do_and_cleans_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
