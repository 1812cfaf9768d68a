/* What the catalog's other files need of the journal. */
#pragma once

#include "base/tools.h"
#include "catalog/driver/sql.h"
#include "catalog/removal.h"

enum {
    LOOKUPS_KEPT = 50000,
    LOOKUPS_KEPT_PER_REPOSITORY = 2000,
    REMOVALS_KEPT = 100000,
    JOB_TOTALS_KEPT = 100000,
    JOB_MISSES_KEPT = 50000,
    /* Build tools' rows are counted apart, so that they push out no others. */
    TOOL_LOOKUPS_KEPT = 5000,
    TOOL_LOOKUPS_KEPT_PER_REPOSITORY = 500,
    TOOL_REMOVALS_KEPT = 20000,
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

/* Conditions on a row's version: a build tool's, and that of the tool with this name. */
#define VERSION_STARTS_WITH(text) "substr(version, 1, length(" text ")) = " text
#define IS_OF_BUILD_TOOL VERSION_STARTS_WITH("'" TOOL_VERSION_PREFIX "'")
#define IS_OF_TOOL(name)                                        \
    "CASE WHEN " name " = 'actions' THEN NOT " IS_OF_BUILD_TOOL \
    " ELSE " VERSION_STARTS_WITH("('" TOOL_VERSION_PREFIX "' || " name ")") " END"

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
