/* What may displace entries, and what may not: unfinished, unsent and held bytes, and a volume's
 * wrong replies. The sizes are in units of SIZE, on a volume of 200 with a floor of 10. */
#include "base/buildkit.h"
#include "base/text.h"
#include "catalog/removal.h"
#include "support/site.h"

#define SIZE INT64_C(1000)
#define CAPACITY (200 * SIZE)

static void set_volume(struct site *site, int64_t others)
{
    site->faults.volume =
        (struct store_space){.capacity_bytes = CAPACITY, .free_bytes = CAPACITY - others * SIZE};
    site_restart(site);
}

static void save_many(struct site *site, const char *repository, int count, int64_t size)
{
    site->job.repository = repository;
    for (int number = 0; number < count; number++) {
        char key[32];
        text_format(key, sizeof key, "%lld", (long long)clock_now(&site->fixture->clock));
        site_save(site, key, size * SIZE, 1);
        site_advance(site, 1);
    }
}

static int64_t usage_of(struct site *site, const char *repository)
{
    int64_t bytes = 0;
    assert_site(site,
                catalog_run_statement(site->catalog, WORK_READ, &bytes, &site->error,
                                      "SELECT sum(bytes) FROM cached_repositories WHERE id = $1",
                                      TEXT(repository)),
                STATUS_OK);
    return bytes / SIZE;
}

static struct location_id reserve(struct site *site, const char *repository, const char *key)
{
    struct location_id upload;
    site->job.repository = repository;
    assert_site(site, site_reserve(site, key, &upload), STATUS_OK);
    return upload;
}

/* Sends and commits a block in pieces, as they come off a network. The store buffers pieces this
 * small, so they are taken off the free space by hand meanwhile. */
static enum status send_block(struct site *site, struct block_target target)
{
    struct block_writer *writer = NULL;
    enum status status = engine_begin_block(site->engine, &target, &writer, &site->error);
    if (status != STATUS_OK)
        return status;
    int64_t sent = 0;
    for (; status == STATUS_OK && sent < target.size; sent += SIZE) {
        site->faults.volume.free_bytes -= SIZE;
        status = site_feed(site, writer, target.upload, sent, SIZE);
    }
    site->faults.volume.free_bytes += sent;
    if (status == STATUS_OK)
        return block_commit(writer, &site->error);
    block_abort(writer);
    return status;
}

static enum status send_named(struct site *site, struct location_id upload, const char *name,
                              int64_t size)
{
    return send_block(site, (struct block_target){upload, BLOCK_NAMED, name, .size = size * SIZE});
}

static enum status send_whole(struct site *site, struct location_id upload, int64_t size)
{
    return send_block(site, (struct block_target){upload, BLOCK_WHOLE, .size = size * SIZE});
}

static enum status send_ranges(struct site *site, struct location_id upload, int count)
{
    enum status status = STATUS_OK;
    for (int index = 0; status == STATUS_OK && index < count; index++)
        status = site_write(site, upload, index * SIZE, SIZE);
    return status;
}

static enum status finalize_repeats(struct site *site, struct location_id upload, int count,
                                    int64_t size)
{
    const char *names[400];
    for (int index = 0; index < count; index++)
        names[index] = "block";
    assert_site(site, engine_set_block_list(site->engine, upload, names, count, &site->error),
                STATUS_OK);
    return site_finalize(site, upload, count * size * SIZE);
}

static void a_payload_that_eviction_would_take_too_is_kept_only_if_it_fits(void **state)
{
    struct site *site = *state;
    int64_t *budgets[] = {&site->settings->cache_max_size_bytes,
                          &site->settings->cache_repository_max_size_bytes};
    struct location_id upload;
    save_many(site, "1", 10, 1);
    for (size_t index = 0; index < COUNT_OF(budgets); index++) {
        *budgets[index] = 100 * SIZE;
        site_restart(site);
        assert_site(site, site_try_save(site, "large", 92 * SIZE, 2, &upload), STATUS_TOO_LARGE);
        assert_contains(site->error.message, "over 90% of a budget");
        assert_int_equal(site_run(site, TASK_EVICT), 0);
        assert_int_equal(stored_bytes(site->store), 10 * SIZE);
        *budgets[index] = 0;
    }
    *budgets[0] = 102 * SIZE;
    site_restart(site);
    site_save(site, "large", 92 * SIZE, 1);
}

static void unfinished_bytes_cost_only_their_own_repository(void **state)
{
    struct site *site = *state;
    set_volume(site, 0);
    save_many(site, "other", 15, 10);
    save_many(site, "own", 2, 5);
    assert_site(site, send_ranges(site, reserve(site, "own", "huge"), 200), STATUS_NO_SPACE);
    assert_int_equal(usage_of(site, "own"), 0);
    assert_int_equal(stored_bytes(site->store), 150 * SIZE);

    assert_site(site, send_whole(site, reserve(site, "own", "huge"), 150), STATUS_NO_SPACE);
    site_advance(site, MINUTE_MS);
    site_run(site, TASK_KEEP_FREE_SPACE);
    assert_int_equal(usage_of(site, "other"), 150);
}

static void a_small_save_does_not_pay_for_the_upload_that_filled_the_volume(void **state)
{
    struct site *site = *state;
    set_volume(site, 0);
    save_many(site, "other", 15, 10);
    struct location_id hog = reserve(site, "hog", "huge");
    assert_site(site, send_ranges(site, hog, 40), STATUS_OK);
    save_many(site, "other", 3, 1);
    assert_int_equal(usage_of(site, "other"), 153);
    assert_site(site, site_write(site, hog, 40 * SIZE, SIZE), STATUS_ABSENT);
}

static void
a_payload_that_is_known_to_fit_makes_room_and_one_that_cannot_evicts_nothing(void **state)
{
    struct site *site = *state;
    set_volume(site, 120);
    save_many(site, "other", 14, 5);
    assert_site(site, send_whole(site, reserve(site, "other", "key"), 71), STATUS_NO_SPACE);
    assert_int_equal(usage_of(site, "other"), 70);
    assert_site(site, send_whole(site, reserve(site, "new", "key"), 30), STATUS_OK);
    assert_int_equal(usage_of(site, "other"), 40);
}

static void bytes_that_were_never_sent_displace_nothing(void **state)
{
    struct site *site = *state;
    site->settings->cache_max_size_bytes = 400 * SIZE;
    site_restart(site);
    save_many(site, "other", 20, 15);

    struct location_id upload = reserve(site, "own", "repeats");
    assert_site(site, send_named(site, upload, "block", 1), STATUS_OK);
    assert_site(site, finalize_repeats(site, upload, 359, 1), STATUS_TOO_LARGE);
    assert_contains(site->error.message, "repeats or copies");

    upload = reserve(site, "own", "copy");
    const struct block_target copy = {upload, BLOCK_NAMED, "block", .size = 101 * SIZE,
                                      .is_copy = true};
    assert_site(site, send_block(site, copy), STATUS_OK);
    assert_site(site, finalize_repeats(site, upload, 1, 101), STATUS_TOO_LARGE);

    upload = reserve(site, "own", "repeats");
    assert_site(site, send_named(site, upload, "block", 1), STATUS_OK);
    assert_site(site, finalize_repeats(site, upload, 100, 1), STATUS_OK);
    assert_int_equal(site_run(site, TASK_EVICT), 0);
}

static void unsent_bytes_must_fit_on_the_volume_too(void **state)
{
    struct site *site = *state;
    set_volume(site, 120);
    save_many(site, "1", 6, 10);
    struct location_id upload = reserve(site, "1", "key");
    assert_site(site, send_named(site, upload, "block", 1), STATUS_OK);
    assert_site(site, finalize_repeats(site, upload, 11, 1), STATUS_TOO_LARGE);

    const struct block_target copy = {reserve(site, "1", "key"), BLOCK_NAMED, "block",
                                      .size = 11 * SIZE, .is_copy = true};
    assert_site(site, send_block(site, copy), STATUS_NO_SPACE);
    assert_int_equal(usage_of(site, "1"), 60);
}

static void bytes_in_flight_count_against_the_repository_until_they_end(void **state)
{
    struct site *site = *state;
    struct block_writer *writer = NULL;
    site->settings->cache_repository_max_size_bytes = 20 * SIZE;
    const struct block_target first = {reserve(site, "1", "first"), BLOCK_WHOLE, .size = 20 * SIZE};
    assert_site(site, engine_begin_block(site->engine, &first, &writer, &site->error), STATUS_OK);

    assert_site(site, send_whole(site, reserve(site, "1", "second"), 1), STATUS_TOO_LARGE);
    assert_contains(site->error.message, "unfinished uploads");
    assert_site(site, send_whole(site, reserve(site, "2", "second"), 20), STATUS_OK);
    block_abort(writer);
    assert_site(site, send_whole(site, reserve(site, "1", "second"), 10), STATUS_OK);
    assert_site(site, send_whole(site, reserve(site, "1", "third"), 10), STATUS_OK);
}

static void one_retry_of_a_block_in_flight_does_not_count_twice(void **state)
{
    struct site *site = *state;
    struct block_writer *tries[3];
    site->settings->cache_repository_max_size_bytes = 20 * SIZE;
    const struct block_target target = {reserve(site, "1", "key"), BLOCK_WHOLE, .size = 15 * SIZE};
    for (size_t index = 0; index < COUNT_OF(tries); index++)
        assert_site(site, engine_begin_block(site->engine, &target, &tries[index], &site->error),
                    index < 2 ? STATUS_OK : STATUS_TOO_LARGE);
    block_abort(tries[0]);
    block_abort(tries[1]);
}

static void a_restarted_payload_is_not_called_too_large_for_its_earlier_blocks(void **state)
{
    struct site *site = *state;
    site->settings->cache_max_size_bytes = 100 * SIZE;
    site_restart(site);
    struct location_id upload = reserve(site, "1", "key");
    assert_site(site, send_named(site, upload, "first try", 50), STATUS_OK);
    assert_site(site, send_named(site, upload, "second try", 60), STATUS_TOO_LARGE);
    assert_contains(site->error.message, "the blocks sent to this upload");
    assert_site(site, send_named(site, reserve(site, "1", "key"), "third try", 60), STATUS_OK);
}

static void the_cache_turns_over_in_the_room_that_it_has(void **state)
{
    struct site *site = *state;
    set_volume(site, 120);
    save_many(site, "1", 50, 5);
    save_many(site, "2", 20, 5);
    assert_in_range(site_usage(site), 65 * SIZE, 75 * SIZE);
    assert_in_range(usage_of(site, "1"), 30, 40);
}

static void keep_floor_often(struct site *site)
{
    for (int step = 0; step < 10; step++)
        (void)!engine_run(site->engine, TASK_KEEP_FREE_SPACE, &(struct progress){0}, &site->error);
}

static void a_volume_that_always_says_it_is_full_takes_only_half(void **state)
{
    struct site *site = *state;
    set_volume(site, 0);
    save_many(site, "1", 16, 5);
    site_advance(site, HOUR_MS);
    keep_floor_often(site);

    site->faults.volume.free_bytes = 0;
    for (int hour = 0; hour < 4; hour++) {
        keep_floor_often(site);
        site_advance(site, HOUR_MS);
    }
    for (int restart = 0; restart < 4; restart++) {
        clock_set(&site->fixture->clock, clock_now(&site->fixture->clock) + DAY_MS);
        site_restart(site);
        keep_floor_often(site);
    }
    assert_int_equal(usage_of(site, "1"), 40);
}

static void a_cache_that_was_shrunk_on_purpose_turns_over_again_after_the_hour(void **state)
{
    struct site *site = *state;
    set_volume(site, 0);
    save_many(site, "1", 16, 5);
    site_advance(site, HOUR_MS);
    keep_floor_often(site);
    site->settings->cache_repository_max_size_bytes = 30 * SIZE;
    site_run(site, TASK_EVICT);
    site_advance(site, MINUTE_MS);
    site_run(site, TASK_REAP);

    site->faults.volume.free_bytes = 30 * SIZE;
    assert_site(site, site_reserve(site, "key", &(struct location_id){0}), STATUS_NO_SPACE);
    site_advance(site, HOUR_MS);
    save_many(site, "1", 10, 1);
}

static void a_capacity_that_could_not_hold_the_cache_sets_no_budget(void **state)
{
    struct site *site = *state;
    set_volume(site, 0);
    save_many(site, "1", 4, 10);
    site->faults.volume = (struct store_space){.capacity_bytes = SIZE, .free_bytes = CAPACITY};
    site_run(site, TASK_KEEP_FREE_SPACE);
    assert_int_equal(site_run(site, TASK_EVICT), 0);
    site_restart(site);
    assert_int_equal(site_run(site, TASK_EVICT), 0);
}

static void save_in_database(struct site *site, const char *repository, int count)
{
    site->settings->db_payloads_max_size_bytes = count * SIZE;
    site_restart(site);
    save_many(site, repository, count, 1);
    assert_int_equal(stored_bytes(site->store), 0);
}

static void a_short_volume_takes_no_payload_from_the_database(void **state)
{
    struct site *site = *state;
    save_in_database(site, "1", 30);
    set_volume(site, 0);
    save_many(site, "1", 4, 5);
    set_volume(site, 175);
    keep_floor_often(site);
    assert_int_equal(stored_bytes(site->store), 15 * SIZE);

    set_volume(site, 200);
    for (int hour = 0; hour < 4; hour++) {
        keep_floor_often(site);
        site_advance(site, HOUR_MS);
    }
    assert_int_equal(site_usage(site) - stored_bytes(site->store), 30 * SIZE);
}

static void a_share_that_is_held_in_the_database_does_not_stop_the_turnover(void **state)
{
    struct site *site = *state;
    save_in_database(site, "small payloads", 60);
    set_volume(site, 170);
    save_many(site, "files", 40, 1);
    assert_int_equal(usage_of(site, "small payloads"), 60);
    assert_in_range(usage_of(site, "files"), 19, 21);
}

static enum status save_and_hit_layer(struct site *site, const char *repository, const char *key)
{
    site->job.repository = repository;
    const struct reservation reservation = {
        .job = &site->job, .key = key, .version = BUILDKIT_VERSION};
    const struct lookup lookup = {
        .job = &site->job, .version = BUILDKIT_VERSION, .keys = &key, .key_count = 1};
    struct location_id layer;
    enum status status = engine_reserve(site->engine, &reservation, &layer, &site->error);
    if (status != STATUS_OK)
        return status;
    assert_site(site, site_write(site, layer, 0, 10 * SIZE), STATUS_OK);
    assert_site(site, site_finalize(site, layer, 10 * SIZE), STATUS_OK);
    assert_site(site, engine_lookup(site->engine, &lookup, &(struct hit){0}, &site->error),
                STATUS_OK);
    site_advance(site, 1);
    site_run(site, TASK_EVICT);
    return STATUS_OK;
}

static void hit_layers_until_refused(struct site *site, const char *repository)
{
    char key[] = "a";
    while (key[0] < 'z' && save_and_hit_layer(site, repository, key) == STATUS_OK)
        key[0]++;
    assert_contains(site->error.message, "held for running builds");
}

static void holds_for_buildkit_pass_a_budget_by_little_more_than_half(void **state)
{
    struct site *site = *state;
    site->settings->cache_max_size_bytes = 100 * SIZE;
    site_restart(site);
    hit_layers_until_refused(site, "greedy");
    assert_in_range(stored_bytes(site->store), 140 * SIZE, 160 * SIZE);
    assert_site(site, save_and_hit_layer(site, "other", "a"), STATUS_OK);
    site_advance(site, BUILDKIT_HOLD_MS);
    assert_site(site, save_and_hit_layer(site, "greedy", "z"), STATUS_OK);
}

static void holds_for_buildkit_push_no_other_repository_off_the_volume(void **state)
{
    struct site *site = *state;
    site->settings->cache_repository_max_size_bytes = 60 * SIZE;
    set_volume(site, 0);
    save_many(site, "other", 5, 10);
    hit_layers_until_refused(site, "greedy");

    set_volume(site, 55);
    assert_true(site_run(site, TASK_KEEP_FREE_SPACE) > 0);
    assert_int_equal(usage_of(site, "other"), 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(a_payload_that_eviction_would_take_too_is_kept_only_if_it_fits),
        site_test(unfinished_bytes_cost_only_their_own_repository),
        site_test(a_small_save_does_not_pay_for_the_upload_that_filled_the_volume),
        site_test(a_payload_that_is_known_to_fit_makes_room_and_one_that_cannot_evicts_nothing),
        site_test(bytes_that_were_never_sent_displace_nothing),
        site_test(unsent_bytes_must_fit_on_the_volume_too),
        site_test(bytes_in_flight_count_against_the_repository_until_they_end),
        site_test(one_retry_of_a_block_in_flight_does_not_count_twice),
        site_test(a_restarted_payload_is_not_called_too_large_for_its_earlier_blocks),
        site_test(the_cache_turns_over_in_the_room_that_it_has),
        site_test(a_volume_that_always_says_it_is_full_takes_only_half),
        site_test(a_cache_that_was_shrunk_on_purpose_turns_over_again_after_the_hour),
        site_test(a_capacity_that_could_not_hold_the_cache_sets_no_budget),
        site_test(a_short_volume_takes_no_payload_from_the_database),
        site_test(a_share_that_is_held_in_the_database_does_not_stop_the_turnover),
        site_test(holds_for_buildkit_pass_a_budget_by_little_more_than_half),
        site_test(holds_for_buildkit_push_no_other_repository_off_the_volume),
    };
    return run_on_each_database(tests);
}
