/* The little state that belongs to the installation as a whole. */
#pragma once

#include "catalog/catalog.h"

/* Adds `increase`, which may be 0, and gives the result. */
MUST_CHECK enum status catalog_token_epoch(struct catalog *catalog, int64_t increase,
                                           int64_t *epoch, struct error *error);

struct sync_state {
    char boot_id[SECRET_TEXT_BYTES]; /* of the kernel that holds whatever is not synced */
    int64_t synced_through;          /* locations up to this number are on disk */
    int64_t newest_location;
};

MUST_CHECK enum status catalog_read_sync_state(struct catalog *catalog, struct sync_state *state,
                                               struct error *error);
MUST_CHECK enum status catalog_mark_synced(struct catalog *catalog, const char *boot_id,
                                           int64_t through, struct error *error);

/* Records which store a replica sees, and counts the other replicas that have lately seen a
 * different one. */
MUST_CHECK enum status catalog_compare_stores(struct catalog *catalog, const char *replica,
                                              const char *store, int64_t lately_ms,
                                              int64_t *disagreeing_replicas, struct error *error);

/* As catalog_compare_stores for a replica that is starting, which is recorded only if none
 * disagrees. `silent_ms` is the time since the last that does was heard from, or -1. */
MUST_CHECK enum status catalog_join_replicas(struct catalog *catalog, const char *replica,
                                             const char *store, int64_t lately_ms,
                                             int64_t *silent_ms, struct error *error);

/* The store that the entries are in. The texts are empty until one has been remembered. */
struct known_store {
    char id[SECRET_TEXT_BYTES];
    char address[1024];
    bool has_entries;
};

MUST_CHECK enum status catalog_read_store(struct catalog *catalog, struct known_store *store,
                                          struct error *error);
MUST_CHECK enum status catalog_remember_store(struct catalog *catalog, const char *id,
                                              const char *address, struct error *error);
