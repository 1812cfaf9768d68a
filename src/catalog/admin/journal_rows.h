/* What the catalog's other files need of the journal. */
#pragma once

#include "catalog/driver/sql.h"
#include "catalog/removal.h"

enum {
    LOOKUPS_KEPT = 50000,
    LOOKUPS_KEPT_PER_REPOSITORY = 2000,
    REMOVALS_KEPT = 100000,
    JOB_TOTALS_KEPT = 100000,
    JOB_MISSES_KEPT = 50000,
    CALLERS_KEPT_DAYS = 90,
};

/* A condition: the repository has this id or, in any case, this name. */
#define REPOSITORY_IS_CALLED(column, name)    \
    "(" column " = " name " OR " column " IN" \
    " (SELECT id FROM cached_callers WHERE lower(name) = lower(" name ")))"

/* A condition on an Upload: nothing has arrived since the store failed to take its bytes. */
#define STORE_FAILED_UPLOAD "failed_revision = revision"

/* A condition: the column is in this word set. */
#define IS_IN_SET(column, set) "replace(" set ", ' ' || " column " || ' ', '') <> " set

/* For a parameter that sets no condition when it is empty. */
static inline const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* Call these in the transaction that deletes the row, before it does. */
void removal_record(struct session *session, const struct victim *victim,
                    enum removal_reason reason);
void abandonment_record(struct session *session, struct location_id upload,
                        enum removal_reason reason);
