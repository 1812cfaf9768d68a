/* Cache Entries as an operator sees them: filtered, sorted and in full. */
#pragma once

#include "base/job.h"
#include "base/tools.h"
#include "catalog/locations.h"

struct entry {
    int64_t id;
    struct location_id location;
    int64_t size;
    int64_t created_at;
    int64_t accessed_at; /* 0 if never */
    int64_t hits;
    char key[KEY_MAX_BYTES + 1];
    char version[VERSION_MAX_BYTES + 1];
    char scope[SCOPE_MAX_BYTES + 1];
    char repository[REPOSITORY_MAX_BYTES + 1];
    char repository_name[PROVENANCE_MAX_BYTES + 1];
    char run[PROVENANCE_MAX_BYTES + 1];
    char workflow[PROVENANCE_MAX_BYTES + 1];
    char actor[PROVENANCE_MAX_BYTES + 1];
    char client[PROVENANCE_MAX_BYTES + 1];
    char runner[PROVENANCE_MAX_BYTES + 1];
    char owner[GITHUB_ID_MAX_BYTES + 1]; /* of the repository, if a token has given it */
    char tool_headers[TOOL_HEADERS_MAX_BYTES + 1];
    bool is_on_other_ref; /* than the default branch */
    bool is_gzip;         /* an archive that the toolkit made without zstd */
    bool is_dead;
};

/* An entry must meet every condition. NULL and 0 set none. */
struct entry_filter {
    const char *key;
    const char *prefix;
    const char *version;
    const char *tool; /* its name */
    const char *scope;
    const char *scope_pattern; /* as for text_matches */
    const char *run;
    const char *repository;
    const char *repository_name; /* in any case; an id does too */
    const char *within;          /* a word set of repositories */
    const char *scopes;          /* a word set */
    int64_t created_after;
    int64_t created_before;
    int64_t used_before; /* by Cache Recency */
    int64_t least_id;
    int64_t greatest_id;
    const int64_t *ids; /* for a listing: a batch of victims at the most */
    size_t id_count;
};

enum entry_order {
    ORDER_NEWEST,
    ORDER_OLDEST,
    ORDER_LARGEST,
    ORDER_SMALLEST,
    ORDER_MOST_HIT,
    ORDER_MOST_RECENT,
    ORDER_LEAST_RECENT,
    ORDER_NEXT_EVICTED, /* only the engine can list in this one */
    ORDER_COUNT,
};

struct entry_page {
    struct entry_filter filter;
    enum entry_order order;
    int64_t skipped;
    int64_t capacity;
    bool wants_total;
    int64_t count_limit; /* the total need not go past it, unless it is 0 */
};

struct entry_list {
    struct entry *entries; /* the caller gives room for the page's capacity */
    size_t count;
    int64_t total; /* on all pages, if it was wanted */
};

MUST_CHECK enum status catalog_list_entries(struct catalog *catalog, const struct entry_page *page,
                                            struct entry_list *list, struct error *error);

struct entry_totals {
    int64_t count;
    int64_t bytes;
};

MUST_CHECK enum status catalog_total_entries(struct catalog *catalog,
                                             const struct entry_filter *filter,
                                             struct entry_totals *totals, struct error *error);
