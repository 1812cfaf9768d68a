/* A walk over all entries, one partition after another, with the newest of each first. */
#pragma once

#include "base/job.h"
#include "catalog/partition.h"
#include "catalog/removal.h"

enum {
    WALK_PAGE_ENTRIES = 256
};

/* An entry's place in the walk. Location 0 is past the whole of its partition. */
struct walk_place {
    struct partition partition;
    int64_t location;
};

struct walked_entry {
    struct partition partition;
    struct victim victim; /* with its Cache Recency */
    char owner[GITHUB_ID_MAX_BYTES + 1];
    char scope[SCOPE_MAX_BYTES + 1];
    char key[KEY_MAX_BYTES + 1];
};

struct walk_page {
    struct walk_place after;
    bool wants_sizes;
    struct walked_entry entries[WALK_PAGE_ENTRIES];
    size_t count;
};

/* The place before the first entry. */
struct walk_place walk_start(void);
MUST_CHECK enum status catalog_walk_partitions(struct catalog *catalog, struct walk_page *page,
                                               struct error *error);
