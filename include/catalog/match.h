/* Matching keys, and the generations that say when a match may have changed. */
#pragma once

#include "base/limits.h"
#include "catalog/locations.h"

struct search {
    const char *repository;
    const char *version;
    const char *const *scopes;
    size_t scope_count;
    const char *const *keys;
    size_t key_count;
};

/* A search with no scopes reads any. */
bool search_reads(const struct search *search, const char *scope);

struct match {
    struct location location;
    uint32_t scope_index;
    uint32_t key_index;
    char key[KEY_MAX_BYTES + 1];
};

/* Tries each scope in order, and within it each key: exactly, then as a prefix, where the last
 * commit wins. */
MUST_CHECK enum status catalog_match(struct catalog *catalog, const struct search *search,
                                     struct match *match, struct error *error);

/* Also gives the generation of that answer, hit or miss, in the same round trip. It may be NULL. */
MUST_CHECK enum status catalog_match_dated(struct catalog *catalog, const struct search *search,
                                           struct match *match, int64_t *generation,
                                           struct error *error);

/* Several versions of a repository may share one generation, which bounds their number. */
struct generation_name {
    char text[REPOSITORY_MAX_BYTES + 8];
};

struct generation_name generation_name_of(const char *repository, const char *version);

/* Rises in every transaction that can alter a match, and never takes a value twice. */
MUST_CHECK enum status catalog_generation(struct catalog *catalog,
                                          const struct generation_name *name, int64_t *generation,
                                          struct error *error);

/* Visits the first entries, in key order, whose keys start with the search's first key, in any
 * version and any of its scopes. */
typedef void entry_visitor(void *context, const char *key, const char *version, const char *scope,
                           int64_t created_at);
MUST_CHECK enum status catalog_list_by_prefix(struct catalog *catalog, const struct search *search,
                                              entry_visitor *visit, void *context,
                                              struct error *error);
