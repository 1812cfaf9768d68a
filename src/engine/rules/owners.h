/* Whose a repository is. A job's token says so, but a block's signed URL and an entry do not. */
#pragma once

#include "engine/patterns.h"
#include "engine/state.h"

struct owners *owners_open(void);
void owners_close(struct owners *owners);

/* Remembers the owner in an admitted job's token, which reaches the database only later. */
void owner_note(struct engine *engine, const struct job *job);
/* Leaves the owner empty if no token has given it. Asks the database unless it is remembered. */
MUST_CHECK enum status owner_find(struct engine *engine, const char *repository,
                                  struct github_ids *ids, struct error *error);
