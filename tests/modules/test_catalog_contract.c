/* What every catalog driver must do, alone and with many threads at once. */
#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "catalog/driver/sql.h"
#include "catalog/finalize.h"
#include "catalog/leases.h"
#include "catalog/match.h"
#include "catalog/removal.h"
#include "catalog/secrets.h"
#include "catalog/usage.h"
#include "support/database.h"
#include "support/dice.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    SIZE = 10,
    THREADS = 8,
};

struct ledger {
    struct fixture *fixture;
    struct catalog *catalog;
    struct error error;
};

#define assert_ledger(call, expected) assert_status(call, expected, &ledger->error)

static int setup(void **state)
{
    struct ledger *ledger = allocate(sizeof *ledger);
    ledger->fixture = fixture_open(STEPPED_CLOCK);
    database_create(ledger->fixture, *state);
    assert_ledger(catalog_open(&ledger->fixture->runtime, &ledger->catalog, &ledger->error),
                  STATUS_OK);
    *state = ledger;
    return 0;
}

static int teardown(void **state)
{
    struct ledger *ledger = *state;
    catalog_close(ledger->catalog);
    database_drop(ledger->fixture);
    fixture_close(ledger->fixture);
    free(ledger);
    return 0;
}

/* Safe on any thread, since it asserts nothing. */
static enum status try_save(struct catalog *catalog, struct entry_name name, int64_t object,
                            struct location *location, struct error *error)
{
    const struct job job = {.repository_name = "", .run = "", .workflow = "", .actor = ""};
    struct new_upload reserved = {.name = name,
                                  .job = &job,
                                  .runner = "",
                                  .client = "",
                                  .host = "",
                                  .takeover_idle_ms = MINUTE_MS};
    random_fill(&reserved.id, sizeof reserved.id);
    enum status status = catalog_reserve(catalog, &reserved, error);
    if (status != STATUS_OK)
        return status;

    struct upload upload = {.id = reserved.id};
    text_copy(upload.version, sizeof upload.version, name.version);
    const struct payload payload = {upload.id, SIZE, &(struct extent){{1, SIZE + 1}, 1, SIZE}, 1,
                                    NULL};
    struct new_entry entry = {&upload, name.repository, &payload, object,
                              .has_parts_to_drop = object == UNMERGED};
    status = catalog_finalize(catalog, &entry, error);
    *location = (struct location){.number = entry.number, .id = upload.id};
    return status;
}

static struct entry_name named(const char *key)
{
    return (struct entry_name){"1", "main", "version", key};
}

static struct location save(struct ledger *ledger, struct entry_name name, int64_t object)
{
    struct location location;
    assert_ledger(try_save(ledger->catalog, name, object, &location, &ledger->error), STATUS_OK);
    return location;
}

static enum status try_remove(struct catalog *catalog, int64_t number, struct error *error)
{
    struct victim victim;
    enum status status = catalog_find_victim(catalog, number, &victim, error);
    return status == STATUS_OK ? catalog_remove_entries(catalog, &victim, 1, REMOVAL_DELETED, error)
                               : status;
}

/* The number of the entry that matches, or 0. */
static int64_t match_number(struct ledger *ledger, const struct search *search, struct match *match)
{
    enum status status = catalog_match(ledger->catalog, search, match, &ledger->error);
    if (status == STATUS_ABSENT)
        return 0;
    assert_ledger(status, STATUS_OK);
    return match->location.number;
}

static int64_t match_key(struct ledger *ledger, const char *key)
{
    const char *scope = "main";
    return match_number(ledger, &(struct search){"1", "version", &scope, 1, &key, 1},
                        &(struct match){0});
}

static void secrets_and_entries_outlast_the_connection(void **state)
{
    struct ledger *ledger = *state;
    const struct installation before = *catalog_installation(ledger->catalog);
    const struct secrets secrets = keyring_secrets(catalog_keyring(ledger->catalog));
    int64_t number = save(ledger, named("key"), 1).number;
    catalog_close(ledger->catalog);
    assert_ledger(catalog_open(&ledger->fixture->runtime, &ledger->catalog, &ledger->error),
                  STATUS_OK);
    const struct secrets after = keyring_secrets(catalog_keyring(ledger->catalog));
    assert_string_equal(catalog_installation(ledger->catalog)->id, before.id);
    assert_string_equal(after.signing, secrets.signing);
    assert_string_equal(after.management_key, secrets.management_key);
    assert_int_equal(match_key(ledger, "key"), number);
}

static void a_database_from_a_newer_release_is_refused(void **state)
{
    struct ledger *ledger = *state;
    assert_ledger(catalog_run_statement(ledger->catalog, WORK_WRITE, NULL, &ledger->error,
                                        "INSERT INTO cached_migrations VALUES ($1)", INTEGER(999)),
                  STATUS_OK);
    catalog_close(ledger->catalog);
    ledger->catalog = NULL;
    assert_ledger(catalog_open(&ledger->fixture->runtime, &ledger->catalog, &ledger->error),
                  STATUS_CONFLICT);
    assert_contains(ledger->error.message, "newer release");
}

static void names_at_their_limits_fit_every_index(void **state)
{
    struct ledger *ledger = *state;
    char texts[2][KEY_MAX_BYTES + 1];
    uint8_t noise[KEY_MAX_BYTES / 2]; /* which no index can compress */
    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        random_fill(noise, sizeof noise);
        hex_encode(BYTES_OF(noise), texts[index]);
    }
    const char *key = texts[0];
    const char *other = texts[1] + KEY_MAX_BYTES - SCOPE_MAX_BYTES;
    struct match match;
    int64_t number = save(ledger, (struct entry_name){other, other, other, key}, 1).number;
    assert_int_equal(
        match_number(ledger, &(struct search){other, other, &other, 1, &key, 1}, &match), number);
    assert_string_equal(match.key, key);
}

struct modelled_entry {
    struct entry_name name;
    char key[32];
    int64_t number; /* 0 if it is gone */
};

static const char *const spaces[] = {"1", "2", "3"};

static void draw_key(struct dice *dice, char key[32])
{
    static const char *const letters[] = {"a", "a", "a", "A", "%", "_", "'", "\xf4\x8f\xbf\xbf"};
    key[0] = '\0';
    for (int length = 1 + roll(dice, 4); length > 0; length--)
        text_copy(key + strlen(key), 8, letters[roll(dice, COUNT_OF(letters))]);
}

static const struct modelled_entry *model_match(const struct modelled_entry *entries, size_t count,
                                                const struct search *search)
{
    const struct modelled_entry *best = NULL;
    for (size_t probe = 0; !best && probe < search->scope_count * search->key_count; probe++) {
        const char *key = search->keys[probe % search->key_count];
        for (const struct modelled_entry *entry = entries; entry < entries + count; entry++) {
            if (entry->number == 0 || entry->name.repository != search->repository ||
                entry->name.version != search->version ||
                entry->name.scope != search->scopes[probe / search->key_count] ||
                !text_after(entry->key, key))
                continue;
            best = entry;
            if (strcmp(entry->key, key) == 0)
                break;
        }
    }
    return best;
}

static bool compare_a_match(struct ledger *ledger, struct dice *dice,
                            const struct modelled_entry *entries, size_t count)
{
    char texts[3][32];
    const char *keys[] = {texts[0], texts[1], texts[2]};
    for (size_t index = 0; index < COUNT_OF(keys); index++)
        draw_key(dice, texts[index]);
    const char *scopes[2];
    for (size_t index = 0; index < COUNT_OF(scopes); index++)
        scopes[index] = spaces[roll(dice, 3)];
    struct search search = {.scopes = scopes, .keys = keys};
    search.repository = spaces[roll(dice, 2)];
    search.version = spaces[roll(dice, 2)];
    search.scope_count = 1 + roll(dice, 2);
    search.key_count = 1 + roll(dice, 3);

    struct match match = {0};
    const struct modelled_entry *expected = model_match(entries, count, &search);
    assert_int_equal(match_number(ledger, &search, &match), expected ? expected->number : 0);
    if (expected) {
        assert_string_equal(match.key, expected->key);
        assert_string_equal(scopes[match.scope_index], expected->name.scope);
        assert_non_null(text_after(match.key, keys[match.key_index]));
    }
    return expected;
}

static void matching_agrees_with_a_plain_model(void **state)
{
    enum {
        SAVES = 300
    };
    struct ledger *ledger = *state;
    struct modelled_entry entries[SAVES] = {0};
    struct dice dice = {3};
    int hits = 0;

    for (int count = 1; count <= SAVES; count++) {
        struct modelled_entry *entry = &entries[count - 1];
        struct location location = {0};
        draw_key(&dice, entry->key);
        int partition = roll(&dice, 12);
        entry->name = (struct entry_name){spaces[partition % 2], spaces[partition / 4],
                                          spaces[partition / 2 % 2], entry->key};
        enum status status = try_save(ledger->catalog, entry->name, 1, &location, &ledger->error);
        assert_true(status == STATUS_OK || status == STATUS_EXISTS);
        entry->number = location.number;

        struct modelled_entry *removed = &entries[roll(&dice, count)];
        if (removed->number > 0 && roll(&dice, 5) == 0) {
            assert_ledger(try_remove(ledger->catalog, removed->number, &ledger->error), STATUS_OK);
            removed->number = 0;
        }
        for (int lookup = 0; lookup < 3; lookup++)
            hits += compare_a_match(ledger, &dice, entries, count);
    }
    assert_in_range(hits, SAVES / 2, 5 * SAVES / 2);
}

static void the_last_commit_wins_under_a_long_prefix_and_beneath_many_newer_entries(void **state)
{
    struct ledger *ledger = *state;
    char key[32];
    int64_t newest = 0;
    for (int index = 0; index < 140; index++) {
        text_format(key, sizeof key, "old-%d", index * 11 % 140);
        newest = save(ledger, named(key), 1).number;
        assert_int_equal(match_key(ledger, "old-"), newest);
    }
    assert_ledger(
        catalog_run_statement(
            ledger->catalog, WORK_WRITE, NULL, &ledger->error,
            "WITH RECURSIVE counter (step) AS (SELECT CAST(1 AS BIGINT) UNION ALL"
            "  SELECT step + 1 FROM counter WHERE step < 3000)"
            " INSERT INTO cached_entries (location, shelf, key, repository, scope, version, job,"
            "  repository_name, run, workflow, actor, client)"
            " SELECT location + step, shelf,"
            "  CAST('young-' || step AS {bytes}), repository, scope, version, job,"
            "  repository_name, run, workflow, actor, client"
            " FROM cached_entries, counter WHERE location = $1",
            INTEGER(newest)),
        STATUS_OK);
    assert_int_equal(match_key(ledger, "old-"), newest);
}

static int64_t generation(struct ledger *ledger)
{
    const struct generation_name name = generation_name_of("1", "version");
    int64_t value = -1;
    assert_ledger(catalog_generation(ledger->catalog, &name, &value, &ledger->error), STATUS_OK);
    return value;
}

static void every_change_raises_the_generation_past_the_clock(void **state)
{
    struct ledger *ledger = *state;
    assert_int_equal(generation(ledger), 0);
    int64_t number = save(ledger, named("key"), 1).number;
    assert_int_equal(generation(ledger), FIXTURE_START_MS * 1000);
    assert_ledger(try_remove(ledger->catalog, number, &ledger->error), STATUS_OK);
    assert_int_equal(generation(ledger), FIXTURE_START_MS * 1000 + 1);
    clock_advance(&ledger->fixture->clock, 1);
    save(ledger, named("key"), 1);
    assert_int_equal(generation(ledger), (FIXTURE_START_MS + 1) * 1000);
}

static void a_dated_match_gives_the_generation_whether_it_hits_or_misses(void **state)
{
    static const char *const scopes[] = {"own", "main", "last"};
    static const char *const keys[] = {"absent", "ke"};
    struct ledger *ledger = *state;
    int64_t number = save(ledger, named("key"), 1).number;

    for (size_t key_count = 1; key_count <= COUNT_OF(keys); key_count++) {
        const struct search search = {"1", "version", scopes, COUNT_OF(scopes), keys, key_count};
        struct match match = {0};
        int64_t dated = -1;
        assert_ledger(catalog_match_dated(ledger->catalog, &search, &match, &dated, &ledger->error),
                      key_count == 1 ? STATUS_ABSENT : STATUS_OK);
        assert_int_equal(match.location.number, key_count == 1 ? 0 : number);
        assert_int_equal(dated, generation(ledger));
    }
}

static bool removes(struct ledger *ledger, struct victim victim)
{
    assert_ledger(
        catalog_remove_entries(ledger->catalog, &victim, 1, REMOVAL_EVICTED, &ledger->error),
        STATUS_OK);
    return victim.removed;
}

static void a_removal_spares_an_entry_that_changed_since_it_was_examined(void **state)
{
    struct ledger *ledger = *state;
    struct victims victims;
    int64_t number = save(ledger, named("key"), MERGED_OBJECT).number;
    assert_ledger(
        catalog_least_recent(ledger->catalog, &(struct recency_walk){0}, &victims, &ledger->error),
        STATUS_OK);
    struct victim examined = victims.items[0];

    clock_advance(&ledger->fixture->clock, 1);
    const struct access access = {number, FIXTURE_START_MS + 1, 1};
    assert_ledger(catalog_record_accesses(ledger->catalog, &access, 1, &ledger->error), STATUS_OK);
    assert_false(removes(ledger, examined));
    examined.recency = 0;
    examined.only_if_unmerged = true;
    assert_false(removes(ledger, examined));
    examined.only_if_unmerged = false;
    assert_true(removes(ledger, examined));

    int64_t successor = save(ledger, named("key"), 1).number;
    assert_false(removes(ledger, examined));
    assert_int_equal(match_key(ledger, "key"), successor);
}

static void one_spared_victim_spares_no_other_in_its_batch(void **state)
{
    struct ledger *ledger = *state;
    struct victims victims;
    int64_t before = 0;
    int64_t after = 0;
    save(ledger, named("first"), 1);
    int64_t spared = save(ledger, named("spared"), 1).number;
    save(ledger, named("last"), 1);
    assert_ledger(catalog_usage(ledger->catalog, "", &before, &ledger->error), STATUS_OK);
    assert_ledger(
        catalog_least_recent(ledger->catalog, &(struct recency_walk){0}, &victims, &ledger->error),
        STATUS_OK);

    victims.items[1].only_if_unmerged = true;
    assert_ledger(
        catalog_remove_entries(ledger->catalog, victims.items, 3, REMOVAL_EVICTED, &ledger->error),
        STATUS_OK);
    for (size_t index = 0; index < 3; index++)
        assert_int_equal(victims.items[index].removed, victims.items[index].location != spared);
    assert_int_equal(match_key(ledger, "spared"), spared);
    assert_ledger(catalog_usage(ledger->catalog, "", &after, &ledger->error), STATUS_OK);
    assert_true(before > 0 && after * 3 == before);
}

struct racer {
    struct catalog *catalog;
    pthread_barrier_t *start;
    enum status (*run)(struct racer *racer);
    struct location location;
    int index;
    enum status status;
    struct error error;
};

static void *run_racer(void *context)
{
    struct racer *racer = context;
    pthread_barrier_wait(racer->start);
    racer->status = racer->run(racer);
    return NULL;
}

/* Returns how many succeeded. The others must have ended with `losing`. */
static int race(struct ledger *ledger, enum status (*run)(struct racer *racer),
                struct location location, enum status losing, struct racer racers[THREADS])
{
    pthread_t threads[THREADS];
    pthread_barrier_t start;
    int winners = 0;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int index = 0; index < THREADS; index++) {
        racers[index] = (struct racer){ledger->catalog, &start, run, location, .index = index};
        assert_int_equal(pthread_create(&threads[index], NULL, run_racer, &racers[index]), 0);
    }
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    pthread_barrier_destroy(&start);
    for (int index = 0; index < THREADS; index++) {
        racers[index].start = NULL;
        winners += racers[index].status == STATUS_OK;
        if (racers[index].status != STATUS_OK)
            assert_status(racers[index].status, losing, &racers[index].error);
    }
    return winners;
}

static enum status save_the_same_key(struct racer *racer)
{
    char key[32];
    text_format(key, sizeof key, "key-%d", (int)racer->location.number);
    return try_save(racer->catalog, named(key), UNMERGED, &racer->location, &racer->error);
}

static enum status begin_a_merge(struct racer *racer)
{
    return catalog_begin_merge(racer->catalog, racer->index + 1, &racer->location, &racer->error);
}

static void one_of_many_gets_a_key_and_one_its_merge(void **state)
{
    struct ledger *ledger = *state;
    struct racer racers[THREADS];
    for (int round = 0; round < 15; round++) {
        const struct location location = {.number = round};
        assert_int_equal(race(ledger, save_the_same_key, location, STATUS_EXISTS, racers), 1);
        assert_int_equal(race(ledger, begin_a_merge, location, STATUS_ABSENT, racers), 1);
    }
}

static enum status save_two_and_remove_one(struct racer *racer)
{
    enum status status = STATUS_OK;
    for (int step = 0; step < 20 && status == STATUS_OK; step++) {
        char key[32];
        text_format(key, sizeof key, "key-%d-%d", racer->index, step);
        status = try_save(racer->catalog, named(key), 1, &racer->location, &racer->error);
        if (status == STATUS_OK && step % 2)
            status = try_remove(racer->catalog, racer->location.number, &racer->error);
    }
    return status;
}

static void the_running_total_survives_concurrent_changes(void **state)
{
    struct ledger *ledger = *state;
    struct racer racers[THREADS];
    int64_t usage = 0;
    race(ledger, save_two_and_remove_one, (struct location){0}, STATUS_OK, racers);
    assert_ledger(catalog_usage(ledger->catalog, "1", &usage, &ledger->error), STATUS_OK);
    assert_int_equal(usage, THREADS * 10 * SIZE);
}

static bool includes(const struct locations *locations, int64_t number)
{
    for (size_t index = 0; index < locations->count; index++)
        if (locations->items[index].number == number)
            return true;
    return false;
}

/* One racer merges, deletes and reaps, and succeeds only if it got to delete bytes; `size` then
 * says whether the whole location went. The others take reader leases. */
static enum status read_or_delete(struct racer *racer)
{
    struct catalog *catalog = racer->catalog;
    struct error *error = &racer->error;
    struct location *location = &racer->location;
    if (racer->index > 0) {
        sleep_ms((int64_t)random_below(1 + location->number % 8));
        return catalog_take_reader_lease(catalog, location->id, racer->index, LEASE_MS, location,
                                         error);
    }

    struct locations dropped = {0};
    struct locations reaped = {0};
    const struct lease_row lease = {.location = location->number, .id = THREADS};
    enum status status = catalog_commit_merge(catalog, lease, error);
    if (status == STATUS_OK)
        status = catalog_drop_parts(catalog, &dropped, error);
    if (status == STATUS_OK)
        status = try_remove(catalog, location->number, error);
    if (status == STATUS_OK)
        status = catalog_reap(catalog, (struct hold_cut){0}, &reaped, error);
    location->size = includes(&reaped, location->number);
    bool has_deleted = location->size || includes(&dropped, location->number);
    return status == STATUS_OK && !has_deleted ? STATUS_ABSENT : status;
}

static void bytes_are_never_given_up_under_a_lease(void **state)
{
    struct ledger *ledger = *state;
    struct racer racers[THREADS];
    for (int round = 0; round < 60; round++) {
        struct location location = save(ledger, named("key"), UNMERGED);
        assert_ledger(catalog_begin_merge(ledger->catalog, THREADS, &location, &ledger->error),
                      STATUS_OK);
        race(ledger, read_or_delete, location, STATUS_ABSENT, racers);

        for (int index = 1; racers[0].status == STATUS_OK && index < THREADS; index++) {
            if (racers[index].status != STATUS_OK)
                continue;
            assert_int_equal(racers[0].location.size, 0);
            assert_int_equal(racers[index].location.object, MERGED_OBJECT);
        }
    }
}

#define ledger_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ledger_test(secrets_and_entries_outlast_the_connection),
        ledger_test(a_database_from_a_newer_release_is_refused),
        ledger_test(names_at_their_limits_fit_every_index),
        ledger_test(matching_agrees_with_a_plain_model),
        ledger_test(the_last_commit_wins_under_a_long_prefix_and_beneath_many_newer_entries),
        ledger_test(every_change_raises_the_generation_past_the_clock),
        ledger_test(a_dated_match_gives_the_generation_whether_it_hits_or_misses),
        ledger_test(a_removal_spares_an_entry_that_changed_since_it_was_examined),
        ledger_test(one_spared_victim_spares_no_other_in_its_batch),
        ledger_test(one_of_many_gets_a_key_and_one_its_merge),
        ledger_test(the_running_total_survives_concurrent_changes),
        ledger_test(bytes_are_never_given_up_under_a_lease),
    };
    return run_on_each_database(tests);
}
