/* What an operator asks about the server's work. */
#pragma once

#include "catalog/reports.h"
#include "catalog/totals.h"
#include "engine/diagnosis.h"
#include "engine/engine.h"

/* As catalog_report, but a repository that has been admitted since is no longer refused. */
MUST_CHECK enum status engine_report(struct engine *engine, const struct report_query *order,
                                     struct buffer *rows, struct error *error);

/* Also brings the gauges up to date. */
MUST_CHECK enum status engine_read_totals(struct engine *engine, struct totals *totals,
                                          struct error *error);

/* It points into itself, so it must not be moved. Start it zeroed. */
struct explanation {
    /* The caller gives the primary key, and whatever else it knows; the repository may be a name.
     * The rest is taken from the last lookup of that key, if there is one on record. */
    struct search search;
    const char *within; /* a word set of the repositories to look in, or NULL for all */

    bool has_last_lookup;
    struct recorded_lookup last_lookup;
    struct key_holders holders; /* the first is the one that is explained */
    struct diagnosis diagnosis;

    const char *keys[LOOKUP_MAX_KEYS];
    const char *scopes[JOB_MAX_SCOPES];
};

/* Says what the lookup would meet now, in the store too. It changes nothing. */
MUST_CHECK enum status engine_explain(struct engine *engine, struct explanation *explanation,
                                      struct error *error);
