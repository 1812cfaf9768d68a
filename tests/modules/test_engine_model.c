/* Random interleavings, held after every step against a model of what has been promised:
 *
 * 1. Every byte read is right (the transfers check).
 * 2. An acknowledged save stays until a step that may remove it.
 * 3. A hit can be downloaded for ten minutes, and a running download ends well.
 * 4. Every entry in the database has its bytes, unless the test removed them.
 * 5. An outage of the store removes nothing.
 * 6. Verifying removes all that is damaged, and nothing else.
 * 7. A tool gets the last whole put of the first of its scopes that has one.
 * 8. Eviction follows the rules in force, and a small repository loses nothing to a large one. */
#include "base/files.h"
#include "base/text.h"
#include "catalog/leases.h"
#include "catalog/small_payloads.h"
#include "catalog/usage.h"
#include "engine/restore/accesses.h"
#include "engine/restore/leases.h"
#include "engine/restore/validation.h"
#include "engine/rules.h"
#include "engine/tools/search.h"
#include "engine/verify.h"
#include "store/filesystem/filesystem.h"
#include "support/dice.h"
#include "support/site.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define MAIN "refs/heads/main"
#define BUSY_REPOSITORY "1"

enum {
    HIT_COUNT = 8,
    READER_COUNT = 4,
    BUDGET = 3600,
    RULED_BUDGET = 2600,
    LARGEST_PAYLOAD = 1100,
    SLOW_BLOCKS = 3,
    SLOW_BLOCK_BYTES = 100,
    STEPS = 350,
};

/* The entries that there can be. Those before SLOW are saved in one step. */
enum {
    SLOW = 5,
    OF_MAIN,
    OF_PULL_REQUEST,
    BYSTANDER,
    NAME_COUNT,
};

static const char *const keys[NAME_COUNT] = {"a",    "b",    "c",    "d",    "e",
                                             "slow", "tool", "tool", "small"};

enum harm {
    UNHARMED,
    OBJECT_REMOVED,
    BIT_FLIPPED, /* which a lookup does not notice */
};

struct modelled_entry {
    bool exists;
    enum harm harm;
    struct location location;
    int first_byte; /* of a tool's payload */
};

struct model {
    struct site *site;
    struct dice dice;
    struct modelled_entry entries[NAME_COUNT];
    struct {
        int64_t promised_until;
        struct location_id location;
    } hits[HIT_COUNT];
    struct {
        bool is_promised;
        struct transfer transfer;
    } readers[READER_COUNT];
    struct {
        bool is_open;
        bool has_block[SLOW_BLOCKS];
        struct location_id id;
    } upload;
    bool has_ruled_budget;
    size_t last_step;
    int finished_downloads;
};

static bool is_of_tool(int name)
{
    return name == OF_MAIN || name == OF_PULL_REQUEST;
}

/* Makes the site's job the one that saves this entry. */
static struct site *as_owner_of(struct model *model, int name)
{
    struct job *job = &model->site->job;
    job->repository = name == BYSTANDER ? "2" : BUSY_REPOSITORY;
    job->scopes[0].name = name == OF_PULL_REQUEST ? "refs/pull/1/merge" : MAIN;
    job->scopes[1] = (struct scope){MAIN, true, false};
    job->scope_count = name == OF_PULL_REQUEST ? 2 : 1;
    return model->site;
}

static struct tool_key tool_key_of(struct model *model, int name)
{
    return (struct tool_key){&as_owner_of(model, name)->job, TOOL_CCACHE, keys[name], NULL};
}

static bool find_entry(struct model *model, int name, struct location *location)
{
    struct site *site = as_owner_of(model, name);
    if (!is_of_tool(name))
        return site_entry(site, keys[name], location);
    const struct tool_key key = tool_key_of(model, name);
    struct tool_search where;
    struct tool_entry entry = {0};
    assert_site(site, tool_search_to_write(&key, &where, &site->error), STATUS_OK);
    enum status status =
        catalog_find_exact(site->catalog, &where.search, &entry, NULL, &site->error);
    *location = entry.location;
    return status == STATUS_OK;
}

static enum status delete_named(struct model *model, int name)
{
    const struct tool_key key = tool_key_of(model, name);
    struct site *site = model->site;
    return is_of_tool(name) ? engine_tool_delete(site->engine, &key, &site->error)
                            : site_delete(site, keys[name]);
}

static int64_t now(const struct model *model)
{
    return clock_now(&model->site->fixture->clock);
}

static void withdraw_hits(struct model *model, struct location_id location)
{
    for (int hit = 0; hit < HIT_COUNT; hit++)
        if (location_id_equal(model->hits[hit].location, location))
            model->hits[hit].promised_until = 0;
}

static int64_t busy_usage(struct site *site)
{
    int64_t usage = 0;
    assert_site(site, catalog_usage(site->catalog, BUSY_REPOSITORY, &usage, &site->error),
                STATUS_OK);
    return usage;
}

static bool would_be_over(struct model *model, int64_t more_bytes)
{
    struct site *site = model->site;
    return site_usage(site) + more_bytes > BUDGET ||
           (model->has_ruled_budget && busy_usage(site) + more_bytes > RULED_BUDGET);
}

/* Any entry but the bystander's may be gone. */
static void accept_evictions(struct model *model)
{
    for (int name = 0; name < BYSTANDER; name++)
        model->entries[name].exists &= find_entry(model, name, &(struct location){0});
}

static void finish_evicting(struct model *model, bool was_over)
{
    site_run(model->site, TASK_EVICT);
    if (was_over)
        accept_evictions(model);
    if (site_live_leases(model->site) == 0)
        assert_false(would_be_over(model, 0));
}

static void evict(struct model *model)
{
    finish_evicting(model, would_be_over(model, 0));
}

static void note_save(struct model *model, int name, bool may_evict)
{
    struct modelled_entry *entry = &model->entries[name];
    entry->harm = UNHARMED;
    entry->exists = find_entry(model, name, &entry->location);
    assert_true(entry->exists || may_evict);
    if (may_evict)
        finish_evicting(model, true);
}

static int roll_size(struct model *model)
{
    return LARGEST_PAYLOAD - roll(&model->dice, 900);
}

static void save(struct model *model)
{
    int name = roll(&model->dice, SLOW);
    int size = roll_size(model);
    bool may_evict = would_be_over(model, size);
    site_save(as_owner_of(model, name), keys[name], size, 1 + roll(&model->dice, 4));
    note_save(model, name, may_evict);
}

static void save_for_the_bystander(struct model *model)
{
    site_save(as_owner_of(model, BYSTANDER), keys[BYSTANDER], 20, 1);
    note_save(model, BYSTANDER, false);
}

static void close_readers(struct model *model)
{
    for (int reader = 0; reader < READER_COUNT; reader++)
        transfer_close(&model->readers[reader].transfer);
}

static void arm_death(struct model *model, int most_calls)
{
    struct site *site = model->site;
    assert_site(site, accesses_flush_all(site->engine, &site->error), STATUS_OK);
    faults_arm(&site->faults, 1 + roll(&model->dice, most_calls), FAULT_DEATH);
}

static void crash(struct model *model)
{
    close_readers(model);
    site_crash(model->site);
}

static void see_if_upload_was_dropped(struct model *model)
{
    struct site *site = model->site;
    if (model->upload.is_open)
        model->upload.is_open =
            engine_touch_upload(site->engine, model->upload.id, &site->error) == STATUS_OK;
}

/* Nothing is renewed meanwhile, so running downloads may fail, though never with wrong bytes. */
static void leave_alone_for(struct model *model, int64_t milliseconds)
{
    struct site *site = as_owner_of(model, BYSTANDER);
    assert_site(site, accesses_flush_all(site->engine, &site->error), STATUS_OK);
    site_advance(site, milliseconds);
    for (int reader = 0; reader < READER_COUNT; reader++)
        model->readers[reader].is_promised = false;
    site_run(site, TASK_SWEEP_UPLOADS);
    see_if_upload_was_dropped(model);
    /* Only what it has used in the last week is guarded. */
    assert_site(site, site_lookup(site, keys[BYSTANDER], &(struct hit){0}), STATUS_OK);
}

/* One step of a save that spans many. A block that the server died in is sent again later. */
static void save_slowly(struct model *model)
{
    struct site *site = as_owner_of(model, SLOW);
    bool *has_block = model->upload.has_block;
    int block = roll(&model->dice, SLOW_BLOCKS);
    if (!model->upload.is_open) {
        memset(&model->upload, 0, sizeof model->upload);
        assert_site(site, site_reserve(site, keys[SLOW], &model->upload.id), STATUS_OK);
        model->upload.is_open = true;
    } else if (memchr(has_block, false, SLOW_BLOCKS)) {
        bool dies = roll(&model->dice, 8) == 0;
        if (dies)
            arm_death(model, 5);
        enum status status =
            site_write(site, model->upload.id, (int64_t)block * SLOW_BLOCK_BYTES, SLOW_BLOCK_BYTES);
        assert_true(status == STATUS_OK || site->faults.fired);
        has_block[block] |= status == STATUS_OK;
        if (dies)
            crash(model);
    } else {
        const int size = SLOW_BLOCKS * SLOW_BLOCK_BYTES;
        bool may_evict = would_be_over(model, size);
        assert_site(site, site_finalize(site, model->upload.id, size), STATUS_OK);
        model->upload.is_open = false;
        note_save(model, SLOW, may_evict);
    }
}

static void fill_tool_payload(uint8_t bytes[LARGEST_PAYLOAD], int first_byte)
{
    for (int at = 0; at < LARGEST_PAYLOAD; at++)
        bytes[at] = (uint8_t)(first_byte + at + at / 256);
}

static enum status try_put(struct model *model, int name, int size, int first_byte)
{
    struct site *site = model->site;
    const struct tool_put put = {tool_key_of(model, name),
                                 roll(&model->dice, 2) ? size : SIZE_UNKNOWN, ""};
    struct tool_writer *writer = NULL;
    uint8_t bytes[LARGEST_PAYLOAD];
    fill_tool_payload(bytes, first_byte);

    enum status status = engine_tool_put(site->engine, &put, &writer, &site->error);
    if (status == STATUS_OK)
        status = tool_write(writer, (struct bytes){bytes, size}, &site->error);
    if (status == STATUS_OK)
        status = tool_commit(writer, &site->error);
    tool_writer_close(writer);
    return status;
}

/* A put that the server dies in leaves the old payload or the new one. */
static void put(struct model *model)
{
    int name = OF_MAIN + roll(&model->dice, 2);
    struct modelled_entry *entry = &model->entries[name];
    int size = roll_size(model);
    int first_byte = roll(&model->dice, 256);
    bool may_evict = would_be_over(model, size);
    bool dies = !may_evict && roll(&model->dice, 3) == 0;
    if (dies)
        arm_death(model, 6);
    enum status status = try_put(model, name, size, first_byte);
    assert_true(status == STATUS_OK || model->site->faults.fired);
    if (dies)
        crash(model);
    /* Until it is swept, the Upload that it left counts against the budgets. */
    if (status != STATUS_OK)
        leave_alone_for(model, HOUR_MS);

    struct location found;
    if (status == STATUS_OK ||
        (find_entry(model, name, &found) && !location_id_equal(found.id, entry->location.id))) {
        entry->first_byte = first_byte;
        note_save(model, name, may_evict);
    }
}

static void get(struct model *model)
{
    struct site *site = model->site;
    int name = OF_MAIN + roll(&model->dice, 2);
    const struct tool_key key = tool_key_of(model, name);
    struct modelled_entry *entry = &model->entries[model->entries[name].exists ? name : OF_MAIN];
    uint8_t expected[LARGEST_PAYLOAD];
    char actual[LARGEST_PAYLOAD];
    size_t size = sizeof actual;
    struct tool_hit hit;

    enum status status = engine_tool_get(site->engine, &key, &hit, &site->error);
    if (status == STATUS_OK) {
        status = download_read(hit.download, actual, &size, &site->error);
        download_close(hit.download);
    }
    entry->exists &= entry->harm == UNHARMED;
    assert_int_equal(status == STATUS_OK, entry->exists);
    if (status != STATUS_OK)
        return;
    fill_tool_payload(expected, entry->first_byte);
    assert_int_equal(size, entry->location.size);
    assert_memory_equal(actual, expected, size);
}

static void look_up(struct model *model)
{
    int name = roll(&model->dice, SLOW + 1);
    struct modelled_entry *entry = &model->entries[name];
    struct hit hit;
    entry->exists &= entry->harm != OBJECT_REMOVED;
    assert_site(model->site, site_lookup(as_owner_of(model, name), keys[name], &hit),
                entry->exists ? STATUS_OK : STATUS_ABSENT);
    if (!entry->exists)
        return;
    assert_true(location_id_equal(hit.location, entry->location.id));
    if (entry->harm == BIT_FLIPPED) {
        assert_site(model->site, site_download(model->site, hit.location), STATUS_DAMAGED);
        entry->exists = false;
        return;
    }
    int slot = roll(&model->dice, HIT_COUNT);
    model->hits[slot].location = hit.location;
    model->hits[slot].promised_until = now(model) + HOLD_MS;
}

static void read_a_little(struct model *model)
{
    int reader = roll(&model->dice, READER_COUNT);
    int hit = roll(&model->dice, HIT_COUNT);
    for (int tries = 0; tries < HIT_COUNT && now(model) >= model->hits[hit].promised_until; tries++)
        hit = (hit + 1) % HIT_COUNT;
    struct transfer *transfer = &model->readers[reader].transfer;
    enum status status = STATUS_OK;

    if (transfer->download) {
        status = (roll(&model->dice, 2) ? transfer_step : transfer_finish)(model->site, transfer);
        model->finished_downloads += status == STATUS_OK && !transfer->download;
    } else if (now(model) < model->hits[hit].promised_until) {
        status = transfer_open(model->site, model->hits[hit].location, transfer);
        model->readers[reader].is_promised = true;
    }
    if (model->readers[reader].is_promised)
        assert_site(model->site, status, STATUS_OK);
}

static bool is_loss(enum status status)
{
    return status == STATUS_ABSENT || status == STATUS_DAMAGED;
}

static void run_a_job(struct model *model)
{
    static const enum background_task jobs[] = {
        TASK_MERGE,        TASK_DROP_PARTS,   TASK_REAP,  TASK_SWEEP_ORPHANS,
        TASK_SWEEP_LEASES, TASK_RENEW_LEASES, TASK_VERIFY};
    struct site *site = model->site;
    enum status status = engine_step(site->engine, jobs[roll(&model->dice, COUNT_OF(jobs))],
                                     &(struct progress){0}, &site->error);
    /* A Merge may be the one to find the damage. */
    if (!is_loss(status))
        assert_site(site, status, STATUS_OK);
}

static void delete_entry(struct model *model)
{
    int name = roll(&model->dice, BYSTANDER);
    struct modelled_entry *entry = &model->entries[name];
    assert_site(model->site, delete_named(model, name), entry->exists ? STATUS_OK : STATUS_ABSENT);
    if (entry->exists)
        withdraw_hits(model, entry->location.id);
    entry->exists = false;
}

static void flip_bit_in_row(struct site *site, const struct location *location)
{
    struct buffer bytes = buffer_with_limit(SIZE_MAX);
    assert_site(
        site,
        catalog_read_small_payload(site->catalog, whole_object(location), &bytes, &site->error),
        STATUS_OK);
    bytes.data[bytes.size / 2] ^= 1;
    assert_site(
        site,
        catalog_run_statement(site->catalog, WORK_WRITE, NULL, &site->error,
                              "UPDATE cached_small_payloads SET bytes = $1 WHERE number = $2",
                              BYTES(buffer_bytes(&bytes)), INTEGER(UNMERGED - location->object)),
        STATUS_OK);
    buffer_free(&bytes);
}

static void flip_bit_in_file(struct model *model, const struct location *location)
{
    struct site *site = model->site;
    struct loaded_payload loaded;
    assert_site(site, payload_load(site->engine, location, &loaded, &site->error), STATUS_OK);
    const struct extent extent =
        loaded.payload.extents[roll(&model->dice, (int)loaded.payload.extent_count)];
    payload_release(&loaded);

    struct path path;
    filesystem_object_path((struct filesystem *)site->store, location->id, extent.object.name,
                           &path);
    const off_t offset = extent.offset + roll(&model->dice, (int)extent.length);
    int file = open(path.text, O_RDWR | O_CLOEXEC);
    uint8_t byte = 0;
    assert_int_equal(pread(file, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(file, &byte, 1, offset), 1);
    close(file);
}

static void damage(struct model *model)
{
    int name = roll(&model->dice, BYSTANDER);
    struct modelled_entry *entry = &model->entries[name];
    struct location location;
    if (entry->harm != UNHARMED || !find_entry(model, name, &location))
        return;
    bool is_small = is_in_database(location.object);
    entry->harm = is_small || roll(&model->dice, 2) ? BIT_FLIPPED : OBJECT_REMOVED;
    if (entry->harm == OBJECT_REMOVED)
        site_damage(model->site, location.id);
    else if (is_small)
        flip_bit_in_row(model->site, &location);
    else
        flip_bit_in_file(model, &location);

    withdraw_hits(model, location.id);
    for (int reader = 0; reader < READER_COUNT; reader++)
        if (location_id_equal(model->readers[reader].transfer.location, location.id))
            model->readers[reader].is_promised = false;
}

static void verify(struct model *model)
{
    struct site *site = model->site;
    struct verification verification = {0};
    while (!verification.is_done)
        assert_site(site, engine_verify(site->engine, &verification, &site->error), STATUS_OK);
    for (int name = 0; name < NAME_COUNT; name++)
        model->entries[name].exists &= model->entries[name].harm == UNHARMED;
}

static void write_rules(struct site *site, const char *yaml)
{
    assert_site(site,
                file_replace(site->settings->rules_file, bytes_of_text(yaml), 0600, &site->error),
                STATUS_OK);
    engine_reload_rules(site->engine);
    site_run(site, TASK_WATCH_RULES);
}

static void set_ruled_budget(struct model *model, bool is_set)
{
    char yaml[100];
    text_format(yaml, sizeof yaml, "repositories: [{match: %s, budget: %dB}]", BUSY_REPOSITORY,
                RULED_BUDGET);
    write_rules(model->site, is_set ? yaml : "{}");
    model->has_ruled_budget = is_set;
}

/* A file with a mistake changes nothing, though its sound part would remove much. */
static void change_the_rules(struct model *model)
{
    write_rules(model->site, "retention: [{keep-newest: 1}, {keep-newest: many}]");
    site_run(model->site, TASK_APPLY_RETENTION);
    evict(model);
    set_ruled_budget(model, !model->has_ruled_budget);
}

/* Other data takes the volume for a while. That may cut holds short and drop an idle Upload. */
static void fill_the_volume(struct model *model)
{
    struct site *site = model->site;
    site->faults.volume = (struct store_space){.capacity_bytes = MIB};
    enum status status =
        engine_run(site->engine, TASK_KEEP_FREE_SPACE, &(struct progress){0}, &site->error);
    assert_true(status == STATUS_OK || status == STATUS_NO_SPACE);
    site->faults.volume = (struct store_space){0};

    accept_evictions(model);
    /* A repository that is alone has no share to guard. */
    if (busy_usage(site) == 0)
        save_for_the_bystander(model);
    for (int hit = 0; hit < HIT_COUNT; hit++)
        model->hits[hit].promised_until = 0;
    see_if_upload_was_dropped(model);
}

static void pass_time(struct model *model)
{
    for (int ticks = 1 + roll(&model->dice, 6); ticks > 0; ticks--) {
        site_run(model->site, TASK_FLUSH_ACCESSES);
        site_advance(model->site, roll(&model->dice, (int)LEASE_RENEWAL_MS));
        site_run(model->site, TASK_RENEW_LEASES);
    }
}

static void jump_the_clock(struct model *model)
{
    leave_alone_for(model, roll(&model->dice, 2) ? 3 * MINUTE_MS : 25 * HOUR_MS);
}

static void die_in_a_job(struct model *model)
{
    static const enum background_task jobs[] = {TASK_MERGE, TASK_DROP_PARTS, TASK_REAP};
    struct site *site = model->site;
    arm_death(model, 4);
    enum status status = engine_run(site->engine, jobs[roll(&model->dice, COUNT_OF(jobs))],
                                    &(struct progress){0}, &site->error);
    assert_true(status == STATUS_OK || is_loss(status) || site->faults.fired);
    crash(model);
}

static void look_up_in_an_outage(struct model *model)
{
    struct site *site = model->site;
    site->faults.store_is_down = true;
    for (int name = 0; name <= SLOW; name++) {
        const struct modelled_entry *entry = &model->entries[name];
        bool needs_no_store = entry->exists && is_in_database(entry->location.object);
        assert_site(site, site_lookup(as_owner_of(model, name), keys[name], &(struct hit){0}),
                    needs_no_store ? STATUS_OK : STATUS_ABSENT);
    }
    faults_clear(&site->faults);
}

static void check_entries(struct model *model)
{
    struct site *site = model->site;
    int64_t usage = 0;
    for (int name = 0; name < NAME_COUNT; name++) {
        struct modelled_entry *entry = &model->entries[name];
        struct location location;
        bool exists = find_entry(model, name, &location);
        /* Whoever meets the damage may heal it. */
        if (entry->harm != UNHARMED)
            entry->exists &= exists;
        if (exists != entry->exists)
            fail_msg("'%s' is %s after step %zu of the table", keys[name],
                     exists ? "there" : "gone", model->last_step);
        if (!exists)
            continue;
        usage += location.size;
        assert_true(location_id_equal(location.id, entry->location.id));
        assert_site(site, location_validate(site->engine, &location, &site->error),
                    entry->harm == OBJECT_REMOVED ? STATUS_ABSENT : STATUS_OK);
    }
    assert_int_equal(site_usage(site), usage);
}

static void take_a_step(struct model *model)
{
    static const struct {
        void (*step)(struct model *model);
        int weight;
    } steps[] = {
        {save, 9},
        {save_slowly, 9},
        {put, 5},
        {get, 5},
        {look_up, 13},
        {read_a_little, 22},
        {run_a_job, 15},
        {evict, 3},
        {delete_entry, 1},
        {damage, 5},
        {verify, 1},
        {change_the_rules, 1},
        {fill_the_volume, 1},
        {pass_time, 6},
        {jump_the_clock, 1},
        {die_in_a_job, 2},
        {look_up_in_an_outage, 1},
    };
    size_t index = 0;
    for (int drawn = roll(&model->dice, 100); drawn >= steps[index].weight; index++)
        drawn -= steps[index].weight;
    model->last_step = index;
    steps[index].step(model);
}

static void the_promises_hold_through_random_interleavings(void **state)
{
    struct site *site = *state;
    site->settings->allow_overwrite = true;
    site->settings->cache_max_size_bytes = BUDGET;
    site->settings->cache_cleanup_older_than_days = 0;
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/rules.yaml", site->settings->data_dir);
    fixture_set(site->fixture, SETTING_RULES_FILE, path);
    assert_site(site, file_replace(path, bytes_of_text("{}"), 0600, &site->error), STATUS_OK);
    site_restart(site);

    int finished_downloads = 0;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct model model = {.site = site, .dice = {seed}};
        print_message("seed %d\n", (int)seed);
        set_ruled_budget(&model, false);
        save_for_the_bystander(&model);
        for (int step = 0; step < STEPS; step++) {
            take_a_step(&model);
            check_entries(&model);
        }
        finished_downloads += model.finished_downloads;

        close_readers(&model);
        verify(&model);
        check_entries(&model);
        site_settle(site);
        for (int name = 0; name < NAME_COUNT; name++)
            delete_named(&model, name);
    }
    assert_true(finished_downloads > 15);
}

static void they_hold_with_payloads_in_the_database_and_in_shared_parts(void **state)
{
    site_store_compactly(*state);
    the_promises_hold_through_random_interleavings(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        site_test(the_promises_hold_through_random_interleavings),
        site_test(they_hold_with_payloads_in_the_database_and_in_shared_parts),
    };
    return run_on_each_database(tests);
}
