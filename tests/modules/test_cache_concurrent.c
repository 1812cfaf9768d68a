#include "base/text.h"
#include "support/cache_replica.h"

enum {
    MOST_THREADS = 200
};

/* Threads take turns between the two replicas. */
struct race {
    struct replica_pair pair;
    void (*run)(struct race *race, struct replica replica, int thread);
    pthread_barrier_t starting_line;
    atomic_int threads;
    struct source source;
    _Atomic int64_t acknowledged;
    atomic_int wrong_answers;
};

static void *run_thread(void *context)
{
    struct race *race = context;
    int thread = race->threads++;

    pthread_barrier_wait(&race->starting_line);
    race->run(race, thread % 2 ? race->pair.one : race->pair.other, thread);
    return NULL;
}

static void run_race(struct race *race, int thread_count)
{
    pthread_t threads[MOST_THREADS];

    race->pair = replica_pair_open();
    pthread_barrier_init(&race->starting_line, NULL, thread_count);
    for (int index = 0; index < thread_count; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, run_thread, race), 0);
    for (int index = 0; index < thread_count; index++)
        pthread_join(threads[index], NULL);
    pthread_barrier_destroy(&race->starting_line);
    replica_pair_close(&race->pair);
    assert_int_equal(race->wrong_answers, 0);
}

static void dawdle(void *context)
{
    (void)context;
    sleep_ms(2);
}

static void read_cold_key(struct race *race, struct replica replica, int thread)
{
    (void)thread;
    race->wrong_answers += replica_read(replica, CACHE_MATCHES, "cold", &race->source) != 7;
}

static void a_crowd_after_one_cold_key_costs_at_most_a_read_a_replica(void **state)
{
    struct race race = {.run = read_cold_key, .source = {.number = 7, .after_reading = dawdle}};

    (void)state;
    run_race(&race, MOST_THREADS);
    assert_in_range(race.source.reads, 1, 2);
}

static void write_or_read_generations(struct race *race, struct replica replica, int thread)
{
    for (int index = 0; index < 150; index++) {
        if (thread == 0) {
            int64_t committed = ++race->source.number;

            cache_invalidate(replica.cache, CACHE_GENERATIONS, bytes_of_text("key"));
            race->acknowledged = committed;
            sleep_ms(1);
        } else {
            int64_t acknowledged = race->acknowledged;

            race->wrong_answers +=
                replica_read(replica, CACHE_GENERATIONS, "key", &race->source) < acknowledged;
        }
    }
}

static void no_reader_gets_a_generation_older_than_one_already_acknowledged(void **state)
{
    struct race race = {.run = write_or_read_generations,
                        .source = {.number = 1, .after_reading = dawdle}};

    (void)state;
    run_race(&race, 16);
}

/* The first read is out of date by the time that it ends, and lingers for the latecomer to find. */
static void commit_and_linger(void *context)
{
    struct race *race = context;

    if (race->acknowledged > 0)
        return;
    race->source.number = 2;
    cache_invalidate(race->pair.other.cache, CACHE_GENERATIONS, bytes_of_text("key"));
    race->acknowledged = 2;
    sleep_ms(100);
}

static void read_early_or_late(struct race *race, struct replica replica, int thread)
{
    (void)replica;
    while (thread > 0 && race->acknowledged == 0)
        sleep_ms(1);
    race->wrong_answers += replica_read(race->pair.one, CACHE_GENERATIONS, "key", &race->source) !=
                           (thread > 0 ? 2 : 1);
}

static void a_latecomer_does_not_share_a_read_of_a_generation_begun_before_it_came(void **state)
{
    struct race race = {.run = read_early_or_late,
                        .source = {.number = 1, .after_reading = commit_and_linger}};

    (void)state;
    race.source.context = &race;
    run_race(&race, 4);
}

static void read_many_keys(struct race *race, struct replica replica, int thread)
{
    for (int index = 0; index < 200; index++) {
        int number = 1 + (index * (thread + 1)) % 300;
        struct source source = {.number = number};
        char key[16];

        text_format(key, sizeof key, "key-%d", number);
        race->wrong_answers +=
            replica_read(replica, index % CACHE_NAMESPACE_COUNT, key, &source) != number;
    }
}

static void callers_who_share_a_round_trip_each_get_their_own_reply(void **state)
{
    (void)state;
    run_race(&(struct race){.run = read_many_keys}, 16);
}

static void hang_until_another_has_read(void *context)
{
    struct source *source = context;

    while (source->reads < 2)
        sleep_ms(1);
}

static void read_on_one_replica(struct race *race, struct replica replica, int thread)
{
    (void)replica;
    read_cold_key(race, race->pair.one, thread);
}

static void waiters_give_up_on_a_reader_that_hangs(void **state)
{
    (void)state;
    for (int is_local = 0; is_local < 2; is_local++) {
        struct race race = {.run = is_local ? read_on_one_replica : read_cold_key,
                            .source = {.number = 7, .after_reading = hang_until_another_has_read}};

        race.source.context = &race.source;
        run_race(&race, 2);
        assert_int_equal(race.source.reads, 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_after_one_cold_key_costs_at_most_a_read_a_replica),
        cmocka_unit_test(no_reader_gets_a_generation_older_than_one_already_acknowledged),
        cmocka_unit_test(a_latecomer_does_not_share_a_read_of_a_generation_begun_before_it_came),
        cmocka_unit_test(callers_who_share_a_round_trip_each_get_their_own_reply),
        cmocka_unit_test(waiters_give_up_on_a_reader_that_hangs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
