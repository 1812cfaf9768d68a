/* What the budgets let in. Every refusal is STATUS_TOO_LARGE. */
#pragma once

#include "catalog/finalize.h"
#include "engine/state.h"

struct size_limit {
    int64_t bytes;
    const char *name;
};

/* The least of the limits on one payload. `repository_budget` may be 0. */
struct size_limit payload_limit(const struct engine *engine, int64_t repository_budget);
MUST_CHECK enum status payload_limit_check(struct size_limit limit, int64_t payload_bytes,
                                           struct error *error);
/* Both of the above. */
MUST_CHECK enum status budget_admit(struct engine *engine, const char *repository,
                                    int64_t payload_bytes, struct error *error);
/* If so, a payload whose bytes were all sent needs no other check here. It costs no query. */
bool budgets_surely_keep(struct engine *engine, int64_t payload_bytes);

/* As catalog_finalize, but a payload that may displace no entry is refused unless it fits beside
 * them: one that eviction would take too, and one with bytes that its client never sent. */
MUST_CHECK enum status budget_finalize(struct engine *engine, struct new_entry *entry,
                                       struct error *error);

/* For BuildKit's saves, which are dropped while half of a budget's worth is held for BuildKit. */
MUST_CHECK enum status budget_admit_beside_holds(struct engine *engine, const char *repository,
                                                 struct error *error);
