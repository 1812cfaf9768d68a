/* The rules in force, and the task that keeps them in step with RULES_FILE. */
#pragma once

#include "engine/rules.h"
#include "engine/state.h"

/* How long a changed file must stay the same before it counts, since it may be half written. */
#define RULES_SETTLE_MS (3 * SECOND_MS)

struct rules_file *rules_file_open(void);
void rules_file_close(struct rules_file *file);

/* Puts ALLOWED_REPOSITORIES and the file in force. With no old rules to keep, a mistake fails. */
MUST_CHECK enum status rules_start(struct engine *engine, struct error *error);
MUST_CHECK background_step rules_watch;

/* The rules in force, whose patterns have their ids. Do not block before rules_release. */
const struct rules *rules_hold(struct engine *engine);
void rules_release(struct engine *engine);
/* Rises whenever the rules, or the ids in them, change. It stays the same while they are held. */
int64_t rules_revision(const struct engine *engine);

/* Each `match` in turn, and NULL after the last. */
struct pattern *rules_match_at(const struct rules *rules, size_t index);
/* ALLOWED_REPOSITORIES, and then `allow`. Free the list whatever the result. */
MUST_CHECK enum status rules_list_allowed(const struct engine *engine, const struct rules *rules,
                                          struct pattern_list *allowed, struct error *error);
