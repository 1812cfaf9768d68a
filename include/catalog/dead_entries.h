/* Dead entries: those that were superseded, and those of a ref that has ended. Being dead changes
 * only an entry's place in the order of eviction, and any later Cache Access revives it. */
#pragma once

#include "base/job.h"
#include "catalog/catalog.h"
#include "catalog/entries.h"
#include "catalog/partition.h"

/* A job that was running when its ref ended may still save. For this long, what it saves is dead
 * too. After that, the ref is taken for a new one of the same name. */
#define ENDED_REF_MS HOUR_MS

enum {
    ENDED_REF_STRETCH = 512 /* how many entries one step looks at */
};

/* A job has restored this entry by a restore key, from the scope that it saves to. */
struct restore {
    struct job_id job;
    struct partition partition;
    int64_t location;
};

/* Each entry dies when its job saves in the partition, or now if that has happened already. */
MUST_CHECK enum status catalog_record_restores(struct catalog *catalog,
                                               const struct restore *restores, size_t count,
                                               struct error *error);

/* catalog_mark_ended_ref then marks the ref's entries. */
MUST_CHECK enum status catalog_end_ref(struct catalog *catalog, const char *repository,
                                       const char *scope, struct error *error);
/* Entries that were marked already stay dead until they are hit. */
MUST_CHECK enum status catalog_reopen_ref(struct catalog *catalog, const char *repository,
                                          const char *scope, struct error *error);
/* Marks some entries of one ended ref, and counts them. STATUS_ABSENT if no ref has any left. */
MUST_CHECK enum status catalog_mark_ended_ref(struct catalog *catalog, int64_t *marked,
                                              struct error *error);

MUST_CHECK enum status catalog_total_dead(struct catalog *catalog, struct entry_totals *totals,
                                          struct error *error);
