/* Finding and saving a build tool's entry, each in one piece of work. Neither waits for a database
 * that is down. */
#pragma once

#include "base/tools.h"
#include "catalog/finalize.h"
#include "catalog/match.h"

struct tool_entry {
    struct location location;
    size_t scope_index;
    bool is_on_other_ref; /* than the default branch */
    char headers[TOOL_HEADERS_MAX_BYTES + 1];
};

/* Tries the search's one key, exactly, in each scope in order. With `bytes`, also reads a payload
 * that is in the database: STATUS_DAMAGED then comes with the entry. */
MUST_CHECK enum status catalog_find_exact(struct catalog *catalog, const struct search *search,
                                          struct tool_entry *entry, struct buffer *bytes,
                                          struct error *error);

/* The location of a Bazel blob that has lost its entry, and is still held. */
MUST_CHECK enum status catalog_find_held_blob(struct catalog *catalog, const struct search *search,
                                              struct location_id *location, struct error *error);

struct small_entry {
    struct entry_name name;
    const struct job *job;
    const char *client;
    const char *runner;
    const char *headers;
    const struct entry_history *history; /* as for a new_entry */
    bool is_on_other_ref;
    struct bytes bytes; /* not empty */

    int64_t replaced_bytes;
    int64_t repository_bytes;
};

/* Saves an entry with its payload in the database, and replaces any of the same name. */
MUST_CHECK enum status catalog_save_small_entry(struct catalog *catalog, struct small_entry *entry,
                                                struct error *error);
