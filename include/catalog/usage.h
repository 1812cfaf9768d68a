/* What is stored and what is used: running totals, and Cache Accesses. */
#pragma once

#include "base/limits.h"
#include "catalog/catalog.h"

struct access {
    int64_t location;
    int64_t at; /* by the runtime's clock */
    int64_t hits;
};

/* Give them in order of location, so that replicas lock rows in one order. An access revives
 * an entry that died before it. */
MUST_CHECK enum status catalog_record_accesses(struct catalog *catalog,
                                               const struct access *accesses, size_t count,
                                               struct error *error);

/* The bytes of finalized payloads in a repository, or in all if it is empty. */
MUST_CHECK enum status catalog_usage(struct catalog *catalog, const char *repository,
                                     int64_t *bytes, struct error *error);

/* The usage, less the small payloads in the database. */
MUST_CHECK enum status catalog_store_usage(struct catalog *catalog, int64_t *bytes,
                                           struct error *error);
/* The most of that which any call has seen, since the last with `starts_again`. */
MUST_CHECK enum status catalog_peak_usage(struct catalog *catalog, bool starts_again,
                                          int64_t *bytes, struct error *error);

/* Of the repositories that hold any bytes. */
struct repository_totals {
    int64_t count;
    int64_t bytes;
};

MUST_CHECK enum status catalog_total_repositories(struct catalog *catalog,
                                                  struct repository_totals *totals,
                                                  struct error *error);

/* The first repository by name after `repository` with more than `bytes`, written over it. */
MUST_CHECK enum status catalog_next_repository_over(struct catalog *catalog, int64_t bytes,
                                                    char repository[REPOSITORY_MAX_BYTES + 1],
                                                    struct error *error);
