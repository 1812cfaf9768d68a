/* Why a lookup misses: weighs the records of its keys, and puts the closest into words. */
#pragma once

#include "catalog/journal.h"
#include "catalog/key_history.h"
#include "catalog/match.h"

const char *outcome_name(enum outcome outcome);
/* What an operator or a workflow's author can do about it. May be empty. */
const char *outcome_advice(enum outcome outcome);
enum metric outcome_metric(enum outcome outcome);
enum outcome outcome_of_removal(enum removal_reason reason);

enum {
    CLUES_KEPT = 8
};

/* A record, and what it would mean if it were the only one. */
struct clue {
    struct key_record record;
    enum outcome outcome;
    int distance; /* from being a hit */
};

struct diagnosis {
    enum outcome outcome;
    char summary[SUMMARY_BYTES];
    struct clue clues[CLUES_KEPT]; /* the closest first */
    size_t clue_count;
};

/* A search with no scopes reads any. */
bool search_reads(const struct search *search, const char *scope);

/* A lookup that missed. What was written after it is no reason for that. */
struct past_miss {
    int64_t at;
    struct job_id job;
};

/* With no version or no scopes, the search fits any. `miss` is NULL for a lookup made now, and only
 * then can the outcome be a hit: that of the first clue, which is not validated. */
MUST_CHECK enum status diagnose(struct catalog *catalog, const struct search *search,
                                const struct past_miss *miss, struct diagnosis *diagnosis,
                                struct error *error);

void summarize_hit(const struct search *search, const char *key, const char *scope,
                   char summary[SUMMARY_BYTES]);
/* For OUTCOME_STORE_FAILED and OUTCOME_DATABASE_FAILED. */
void summarize_failure(enum outcome outcome, const struct error *failure,
                       char summary[SUMMARY_BYTES]);
