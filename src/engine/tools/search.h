/* Where a build tool's key is looked for. */
#pragma once

#include "catalog/tool_entries.h"
#include "engine/state.h"
#include "engine/tools.h"

/* It points into itself, so it must not be moved. */
struct tool_search {
    struct search search;
    const char *scopes[JOB_MAX_SCOPES];
    const char *key;
};

/* In the scopes that the job reads. */
MUST_CHECK enum status tool_search_to_read(const struct tool_key *key, struct tool_search *where,
                                           struct error *error);
/* In the one that it writes. */
MUST_CHECK enum status tool_search_to_write(const struct tool_key *key, struct tool_search *where,
                                            struct error *error);

/* STATUS_UNAVAILABLE if the last check of the database failed. */
MUST_CHECK enum status database_expect_up(struct engine *engine, struct error *error);

/* Finds an entry whose bytes are there, without reading them. Heals one whose bytes are gone. */
MUST_CHECK enum status tool_entry_find(struct engine *engine, const struct search *search,
                                       struct tool_entry *entry, struct error *error);
