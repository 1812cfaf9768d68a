/* What an operator does to entries, locations and the cache tiers. None of it is a Cache Access. */
#pragma once

#include "catalog/entries.h"
#include "catalog/location_history.h"
#include "catalog/match.h"
#include "engine/background.h"

/* Writes the accesses and the journal that this replica holds in memory, so that an operator sees
 * the latest requests. Calls that read entries do so first, and go on if that fails. */
void engine_catch_up(struct engine *engine);

MUST_CHECK enum status engine_list_entries(struct engine *engine, const struct entry_page *page,
                                           struct entry_list *list, struct error *error);
MUST_CHECK enum status engine_total_dead(struct engine *engine, struct entry_totals *totals,
                                         struct error *error);
MUST_CHECK enum status engine_find_entry(struct engine *engine, int64_t id, struct entry *entry,
                                         struct error *error);
/* Matches as a lookup does, but does not look in the store. */
MUST_CHECK enum status engine_match_entry(struct engine *engine, const struct search *search,
                                          struct entry *entry, size_t *key_index,
                                          struct error *error);

struct purge {
    struct entry_filter filter;
    bool is_dry_run;
    bool is_by_job;
    int64_t limit; /* of entries to delete; 0 is none */

    struct entry_totals totals;
    int64_t greatest_id; /* it left alone what was saved later than this entry */
    bool more;           /* the limit ended it */
};

/* Deletes in batches, so a failure may leave some entries deleted. Running downloads finish. */
MUST_CHECK enum status engine_purge(struct engine *engine, struct purge *purge,
                                    struct error *error);

MUST_CHECK enum status engine_find_location(struct engine *engine, struct location_id id,
                                            struct location_history *history, struct error *error);
/* Its entry goes too. STATUS_CONFLICT while it is being downloaded. */
MUST_CHECK enum status engine_delete_location(struct engine *engine, struct location_id id,
                                              struct error *error);

/* Runs a task to its end, with no rests. */
MUST_CHECK enum status engine_run_now(struct engine *engine, enum background_task task,
                                      struct progress *progress, struct error *error);

/* This replica's counters of the cache tiers. May ask Valkey about its memory. */
void engine_cache_statistics(struct engine *engine, struct cache_statistics *statistics);
/* Zeroes the counters and leaves the contents alone. */
void engine_reset_cache_statistics(struct engine *engine);
