/* All policy, written once for every database and store. Every call may block, and is safe from
 * any thread. The calls that requests make are in lookup.h, upload.h and download.h. */
#pragma once

#include "base/job.h"
#include "cache/cache.h"
#include "catalog/catalog.h"
#include "store/store.h"

struct engine;

/* Borrows all that it is given. Refuses a store that another database has marked, and drops what
 * a power cut may have damaged. Starts no thread. */
MUST_CHECK enum status engine_open(const struct runtime *runtime, struct catalog *catalog,
                                   struct store *store, struct cache *cache, struct engine **engine,
                                   struct error *error);
/* Starts the background tasks. Call it before the first request. */
void engine_start(struct engine *engine);
/* Call it after the last request. Stops the tasks, and writes and syncs what is pending. */
void engine_close(struct engine *engine);

/* The server's own tokens count from this epoch on. It costs no query, and follows another
 * replica's revocation within 5 seconds. */
int64_t engine_token_epoch(const struct engine *engine);
/* Reads the epoch from the database; with `revoke`, raises it first. */
MUST_CHECK enum status engine_fresh_token_epoch(struct engine *engine, bool revoke, int64_t *epoch,
                                                struct error *error);
