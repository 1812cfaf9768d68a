/* The budgets of single repositories. */
#pragma once

#include "engine/rules.h"
#include "engine/state.h"

/* In bytes, or 0 for none. It may cost a query, so ask once for a block, not for each piece. */
int64_t repository_budget(struct engine *engine, const char *repository);
/* No repository has a smaller budget. 0 if none has one. */
int64_t least_repository_budget(struct engine *engine);

/* The budget that these rules would give. */
int64_t budget_under(const struct engine *engine, const struct rules *rules,
                     struct candidate repository);
