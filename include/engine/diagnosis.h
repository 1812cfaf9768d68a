/* Why a lookup missed, as an operator is told it. */
#pragma once

#include "catalog/journal.h"
#include "catalog/key_history.h"
#include "catalog/match.h"

const char *outcome_name(enum outcome outcome);
/* What an operator or a workflow's author can do about it. May be empty. `removal` is the one
 * behind the outcome, or 0. */
const char *outcome_advice(enum outcome outcome, enum removal_reason removal);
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
    enum removal_reason removal; /* behind the outcome, or 0 */
    char summary[SUMMARY_BYTES];
    struct clue clues[CLUES_KEPT]; /* the closest first */
    size_t clue_count;
};
