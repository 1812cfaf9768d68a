/* Finding out which entries are dead (catalog/dead_entries.h). */
#pragma once

#include "engine/lookup.h"
#include "engine/state.h"

struct restores *restores_open(void);
void restores_close(struct restores *restores);

/* Notes a hit, if the job's next save would supersede the entry. Never waits for the database. */
void restores_note(struct engine *engine, const struct lookup *lookup, const struct hit *hit,
                   int64_t location);
MUST_CHECK enum status restores_flush(struct engine *engine, struct error *error);

/* Writes the restores, and marks some entries of an ended ref. */
MUST_CHECK background_step dead_entries_mark;
