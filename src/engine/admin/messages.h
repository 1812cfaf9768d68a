/* The sentences of a diagnosis. They are stored, so their times are absolute. */
#pragma once

#include "engine/diagnosis.h"

void summarize_clue(const struct search *search, const struct clue *clue,
                    char summary[SUMMARY_BYTES]);
/* `nearest` is an entry's key that starts with the same `shared_bytes`, or empty. */
void summarize_absence(const struct search *search, const char *nearest, size_t shared_bytes,
                       char summary[SUMMARY_BYTES]);
void summarize_hit(const struct search *search, const char *key, const char *scope,
                   char summary[SUMMARY_BYTES]);
/* For OUTCOME_STORE_FAILED and OUTCOME_DATABASE_FAILED. */
void summarize_failure(enum outcome outcome, const struct error *failure,
                       char summary[SUMMARY_BYTES]);
