#include "support/site.h"

#include "base/memory.h"
#include "catalog/match.h"
#include "catalog/small_payloads.h"
#include "catalog/totals.h"
#include "catalog/usage.h"
#include "engine/restore/validation.h"
#include "engine/space/removal.h"

#include <stdlib.h>
#include <unistd.h>

int site_setup(void **state)
{
    const char *driver = *state;
    struct site *site = allocate(sizeof *site);
    *state = site;
    site->fixture = fixture_open(REAL_CLOCK);
    site->settings = &site->fixture->settings;
    site->job = (struct job){.repository = "1",
                             .scopes = {{"refs/heads/main", true, true}},
                             .scope_count = 1,
                             .repository_name = "octo/app",
                             .run = "7",
                             .workflow = "",
                             .actor = ""};
    /* Stopped at the real time, which files' ages are counted from. */
    clock_set(&site->fixture->clock, clock_now(&site->fixture->clock));
    fixture_set(site->fixture, SETTING_DB_PAYLOADS_MAX_SIZE_BYTES, "0");
    database_create(site->fixture, driver);

    const struct runtime *runtime = &site->fixture->runtime;
    assert_site(site, catalog_open(runtime, &site->catalog, &site->error), STATUS_OK);
    assert_site(site, store_open(runtime, false, &site->store, &site->error), STATUS_OK);
    assert_site(site, cache_open(runtime, "test", &site->cache, &site->error), STATUS_OK);
    faults_insert(&site->faults, site->catalog, site->store);
    site_restart(site);
    return 0;
}

int site_teardown(void **state)
{
    struct site *site = *state;
    faults_clear(&site->faults);
    engine_close(site->engine);
    cache_close(site->cache);
    store_close(site->store);
    catalog_close(site->catalog);
    database_drop(site->fixture);
    fixture_close(site->fixture);
    free(site);
    return 0;
}

enum status site_try_restart(struct site *site)
{
    engine_close(site->engine);
    site->engine = NULL;
    faults_clear(&site->faults);
    return engine_open(&site->fixture->runtime, site->catalog, &site->faults.store, site->cache,
                       &site->engine, &site->error);
}

void site_restart(struct site *site)
{
    assert_site(site, site_try_restart(site), STATUS_OK);
}

void site_crash(struct site *site)
{
    site->faults.database_is_down = site->faults.store_is_down = true;
    site_restart(site);
}

void site_store_compactly(struct site *site)
{
    site->settings->given[SETTING_DB_PAYLOADS_MAX_SIZE_BYTES] = false;
    faults_allow_sharing(&site->faults);
    site_restart(site);
}

void site_advance(struct site *site, int64_t milliseconds)
{
    clock_advance(&site->fixture->clock, milliseconds);
}

int64_t site_run(struct site *site, enum background_task job)
{
    struct progress progress = {0};
    assert_site(site, engine_run(site->engine, job, &progress, &site->error), STATUS_OK);
    return progress.items;
}

void site_assert_edge(struct site *site, int64_t from_now_ms, enum background_task job)
{
    site_advance(site, from_now_ms - 1);
    assert_int_equal(site_run(site, job), 0);
    site_advance(site, 1);
    assert_int_equal(site_run(site, job), 1);
}

void site_settle(struct site *site)
{
    for (int round = 0; round < 2; round++) {
        site_advance(site, 2 * DAY_MS);
        for (enum background_task job = 0; job < TASK_COUNT; job++)
            site_run(site, job);
    }
    site_run(site, TASK_RENEW_LEASES);
    assert_int_equal(site_live_leases(site), 0);
    assert_int_equal(stored_bytes(site->store) + site_database_bytes(site), site_usage(site));
}

static uint8_t *expected_bytes(struct location_id location, int64_t offset, int64_t size)
{
    uint8_t *data = allocate(size + 1);
    for (int64_t at = offset; at < offset + size; at++)
        data[at - offset] = (uint8_t)(location.bytes[at % 16] + (at * 2654435761 >> 13));
    return data;
}

enum status site_reserve(struct site *site, const char *key, struct location_id *upload)
{
    const struct reservation reservation = {&site->job, key,          SITE_VERSION, SIZE_UNKNOWN,
                                            "test",     "cache.test", NULL};
    return engine_reserve(site->engine, &reservation, upload, &site->error);
}

enum status site_feed(struct site *site, struct block_writer *writer, struct location_id upload,
                      int64_t offset, int64_t size)
{
    uint8_t *data = expected_bytes(upload, offset, size);
    enum status status = block_write(writer, (struct bytes){data, size}, &site->error);
    free(data);
    return status;
}

enum status site_write(struct site *site, struct location_id upload, int64_t offset, int64_t size)
{
    const struct block_target target = {upload, BLOCK_RANGE, NULL, offset, .size = size};
    struct block_writer *writer = NULL;
    enum status status = engine_begin_block(site->engine, &target, &writer, &site->error);
    if (status != STATUS_OK)
        return status;

    status = site_feed(site, writer, upload, offset, size);
    if (status == STATUS_OK)
        return block_commit(writer, &site->error);
    block_abort(writer);
    return status;
}

enum status site_finalize(struct site *site, struct location_id upload, int64_t size)
{
    const struct finalization finalization = {&site->job, upload_number(upload), .size = size};
    int64_t entry = 0;
    return engine_finalize(site->engine, &finalization, &entry, &site->error);
}

enum status site_try_save(struct site *site, const char *key, int64_t size, int blocks,
                          struct location_id *location)
{
    enum status status = site_reserve(site, key, location);
    for (int block = blocks; status == STATUS_OK && block > 0; block--) {
        int64_t start = size * (block - 1) / blocks;
        status = site_write(site, *location, start, size * block / blocks - start);
    }
    return status == STATUS_OK ? site_finalize(site, *location, size) : status;
}

struct location_id site_save(struct site *site, const char *key, int64_t size, int blocks)
{
    struct location_id location;
    assert_site(site, site_try_save(site, key, size, blocks, &location), STATUS_OK);
    return location;
}

enum status site_lookup(struct site *site, const char *key, struct hit *hit)
{
    const struct lookup lookup = {&site->job, SITE_VERSION, &key, 1, "test"};
    return engine_lookup(site->engine, &lookup, hit, &site->error);
}

bool site_entry(struct site *site, const char *key, struct location *location)
{
    const struct search search = {
        site->job.repository, SITE_VERSION, &site->job.scopes[0].name, 1, &key, 1};
    struct match match;
    enum status status = catalog_match(site->catalog, &search, &match, &site->error);
    if (status == STATUS_ABSENT)
        return false;
    assert_site(site, status, STATUS_OK);
    *location = match.location;
    return strcmp(match.key, key) == 0;
}

bool site_has(struct site *site, const char *key)
{
    return site_entry(site, key, &(struct location){0});
}

enum status site_delete(struct site *site, const char *key)
{
    struct location location;
    struct victim victim;
    if (!site_entry(site, key, &location))
        return STATUS_ABSENT;
    assert_site(site, removal_prepare(site->engine, &site->error), STATUS_OK);
    assert_site(site, catalog_find_victim(site->catalog, location.number, &victim, &site->error),
                STATUS_OK);
    return entries_remove(site->engine, &victim, 1, REMOVAL_DELETED, &(struct progress){0},
                          &site->error);
}

int64_t site_usage(struct site *site)
{
    int64_t usage = -1;
    assert_site(site, catalog_usage(site->catalog, "", &usage, &site->error), STATUS_OK);
    return usage;
}

int64_t site_database_bytes(struct site *site)
{
    int64_t total = -1;
    int64_t in_rows = -2;
    assert_site(site, catalog_small_payload_bytes(site->catalog, &total, &site->error), STATUS_OK);
    assert_site(site,
                catalog_run_statement(
                    site->catalog, WORK_READ, &in_rows, &site->error,
                    "SELECT sum(length(bytes)) FROM cached_small_payloads WHERE number > $1",
                    INTEGER(0)),
                STATUS_OK);
    assert_int_equal(total, in_rows);
    return total;
}

int64_t site_live_leases(struct site *site)
{
    struct totals totals;
    assert_site(site, catalog_read_totals(site->catalog, &totals, &site->error), STATUS_OK);
    return totals.leases;
}

void site_damage(struct site *site, struct location_id id)
{
    struct location location;
    struct loaded_payload loaded;
    assert_site(site, catalog_find_location(site->catalog, id, &location, &site->error), STATUS_OK);
    assert_site(site, payload_load(site->engine, &location, &loaded, &site->error), STATUS_OK);
    int64_t middle = loaded.payload.extents[loaded.payload.extent_count / 2].object.name;
    payload_release(&loaded);
    assert_site(site,
                middle == MERGED_OBJECT ? store_remove(site->store, id, NULL, &site->error)
                                        : store_remove_part(site->store, id, middle, &site->error),
                STATUS_OK);
}

void transfer_close(struct transfer *transfer)
{
    if (transfer->download)
        download_close(transfer->download);
    transfer->download = NULL;
}

static enum status close_if_over(struct transfer *transfer, enum status status)
{
    if (status != STATUS_OK || transfer->position == download_size(transfer->download))
        transfer_close(transfer);
    return status;
}

enum status transfer_open(struct site *site, struct location_id location, struct transfer *transfer)
{
    *transfer = (struct transfer){.location = location};
    enum status status =
        engine_open_download(site->engine, location, &transfer->download, &site->error);
    if (status == STATUS_OK && download_size(transfer->download) > 0)
        status =
            download_select(transfer->download, 0, download_size(transfer->download), &site->error);
    return close_if_over(transfer, status);
}

enum status transfer_step(struct site *site, struct transfer *transfer)
{
    size_t size = CHECKSUM_CHUNK_BYTES;
    char *actual = allocate(size);
    enum status status = download_read(transfer->download, actual, &size, &site->error);
    if (status == STATUS_OK) {
        uint8_t *expected = expected_bytes(transfer->location, transfer->position, (int64_t)size);
        assert_memory_equal(actual, expected, size);
        free(expected);
        transfer->position += (int64_t)size;
    }
    free(actual);
    return close_if_over(transfer, status);
}

enum status transfer_finish(struct site *site, struct transfer *transfer)
{
    enum status status = STATUS_OK;
    while (transfer->download)
        status = transfer_step(site, transfer);
    return status;
}

enum status site_download(struct site *site, struct location_id location)
{
    struct transfer transfer;
    enum status status = transfer_open(site, location, &transfer);
    return status == STATUS_OK ? transfer_finish(site, &transfer) : status;
}
