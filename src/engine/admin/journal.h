/* Gathers what goes into the journal, and writes it once a second. A request only copies; the
 * reasons for misses are worked out in the background. */
#pragma once

#include "engine/diagnosis.h"
#include "engine/lookup.h"
#include "engine/state.h"

/* The most that one replica records between two writes. Totals count every lookup regardless. */
enum {
    SAMPLED_MISSES_PER_REPOSITORY = 32,
    SAMPLED_HITS_PER_REPOSITORY = 8,
    SAMPLED_LOOKUPS = 256,
    /* Build tools make thousands of lookups, so they have smaller shares of their own. */
    SAMPLED_TOOL_MISSES_PER_REPOSITORY = 4,
    SAMPLED_TOOL_HITS_PER_REPOSITORY = 1,
    SAMPLED_TOOL_LOOKUPS = 32,
};

struct journal *journal_open(void);
void journal_close(struct journal *journal);

/* Notes that a job has called. `refusal` is what it is told if its repository is not allowed, and
 * else NULL. Never waits for the database. */
void journal_note_caller(struct engine *engine, const struct job *job, const char *refusal);

struct answered_lookup {
    const struct lookup *lookup;
    const struct search *search;
    enum outcome outcome;        /* a hit, a failure, or OUTCOME_UNEXAMINED for any other miss */
    const struct match *match;   /* of a hit */
    const struct error *failure; /* of a failure */
};

void journal_note_lookup(struct engine *engine, const struct answered_lookup *answered);

/* What cannot be written is kept for the next step. */
MUST_CHECK background_step journal_write;
MUST_CHECK background_step journal_trim;
