/* The rules in RULES_FILE: whom to admit, each repository's budget, and what to remove early. */
#pragma once

#include "catalog/entries.h"
#include "engine/engine.h"
#include "engine/patterns.h"

enum {
    RULES_MAX_BYTES = 256 * KIB,
    RULES_MAX_ITEMS = 2000, /* in each list */
};

struct budget_rule {
    struct pattern match;
    int64_t bytes; /* for each repository that matches; 0 is no budget */
};

/* It removes the entries that it selects, if they meet both limits. A limit of 0 is always met. */
struct retention_rule {
    size_t line;
    struct pattern match;
    char ref[SCOPE_MAX_BYTES + 1];
    char prefix[KEY_MAX_BYTES + 1];
    int64_t unused_ms;
    int64_t keep_newest;
};

/* Zeroed, it has no rules. */
struct rules {
    struct pattern_list allow;
    struct budget_rule *budgets;
    size_t budget_count;
    struct retention_rule *retention;
    size_t retention_count;
};

/* STATUS_INVALID starts with the line of the mistake. Free the rules whatever the result. */
MUST_CHECK enum status rules_parse(struct bytes yaml, struct rules *rules, struct error *error);
void rules_free(struct rules *rules);

/* Has the file read at once, and not only when it has stopped changing. */
void engine_reload_rules(struct engine *engine);

struct rules_state {
    int64_t loaded_at;
    size_t budget_count;
    struct error problem; /* why the file as it is now is not in force; empty if it is */
};

struct rules_state engine_rules_state(struct engine *engine);

/* What rules would change for one repository. */
struct repository_change {
    char id[REPOSITORY_MAX_BYTES + 1];
    char name[PROVENANCE_MAX_BYTES + 1];
    bool gains_access;
    bool loses_access;
    int64_t bytes;
    int64_t exceeded_budget; /* 0 if it would be within its budget */
};

/* Free it whatever the result. */
struct rules_preview {
    struct buffer changes;         /* of struct repository_change */
    struct entry_totals *removals; /* for each retention rule */
    struct pattern_list unresolved;
};

/* Changes nothing but the ids in `rules`. It may ask GitHub, and read every entry. */
MUST_CHECK enum status engine_preview_rules(struct engine *engine, struct rules *rules,
                                            struct rules_preview *preview, struct error *error);
void rules_preview_free(struct rules_preview *preview);
