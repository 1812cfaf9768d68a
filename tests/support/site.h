/* An engine on a real database and a real filesystem store, with a stepped clock, no background
 * threads and faults on request. A payload's bytes follow from its location, so every download is
 * checked byte for byte. Until site_store_compactly, every block is a Part of its own. */
#pragma once

#include "catalog/checksums.h"
#include "engine/background.h"
#include "engine/download.h"
#include "engine/lookup.h"
#include "engine/upload.h"
#include "support/database.h"
#include "support/faults.h"

#define SITE_VERSION "version"

struct site {
    struct fixture *fixture;
    struct settings *settings;
    struct catalog *catalog;
    struct store *store;
    struct cache *cache;
    struct engine *engine;
    struct faults faults;
    struct job job;
    struct error error;
};

#define site_test(test) cmocka_unit_test_setup_teardown(test, site_setup, site_teardown)
int site_setup(void **state);
int site_teardown(void **state);

/* Each opens a new engine, which reads the settings again. A crash first loses all that the old
 * one had not written. */
enum status site_try_restart(struct site *site);
void site_restart(struct site *site);
void site_crash(struct site *site);

/* From now on, small payloads go in the database and blocks share a Part, as by default. */
void site_store_compactly(struct site *site);

void site_advance(struct site *site, int64_t milliseconds);
/* Runs a job to its end, and returns how many items it dealt with. */
int64_t site_run(struct site *site, enum background_task job);
/* The job must find nothing a millisecond before that time, and one item at it. */
void site_assert_edge(struct site *site, int64_t from_now_ms, enum background_task job);
/* Lets every hold, lease and grace period pass, runs every job, and then requires the store and the
 * database to hold just the bytes that are accounted for. */
void site_settle(struct site *site);

enum status site_reserve(struct site *site, const char *key, struct location_id *upload);
enum status site_write(struct site *site, struct location_id upload, int64_t offset, int64_t size);
/* Gives a block that many of the payload's bytes. */
enum status site_feed(struct site *site, struct block_writer *writer, struct location_id upload,
                      int64_t offset, int64_t size);
enum status site_finalize(struct site *site, struct location_id upload, int64_t size);
/* All three, in `blocks` ranges. */
enum status site_try_save(struct site *site, const char *key, int64_t size, int blocks,
                          struct location_id *location);
struct location_id site_save(struct site *site, const char *key, int64_t size, int blocks);

enum status site_lookup(struct site *site, const char *key, struct hit *hit);
/* What the database has under exactly this key, with no validation and no Cache Access. */
bool site_entry(struct site *site, const char *key, struct location *location);
bool site_has(struct site *site, const char *key);
enum status site_delete(struct site *site, const char *key);
int64_t site_usage(struct site *site);
/* The bytes of small payloads. Their running total must match their rows. */
int64_t site_database_bytes(struct site *site);
int64_t site_live_leases(struct site *site);

/* Removes one of the location's objects behind the engine's back. */
void site_damage(struct site *site, struct location_id id);

/* A download that goes a chunk at a time. */
struct transfer {
    struct location_id location;
    struct download *download;
    int64_t position;
};

/* After a failure, and after the last chunk, the transfer is closed and `download` is NULL. */
enum status transfer_open(struct site *site, struct location_id location,
                          struct transfer *transfer);
enum status transfer_step(struct site *site, struct transfer *transfer);
enum status transfer_finish(struct site *site, struct transfer *transfer);
void transfer_close(struct transfer *transfer);
enum status site_download(struct site *site, struct location_id location);

#define assert_site(site, call, expected) assert_status(call, expected, &(site)->error)
