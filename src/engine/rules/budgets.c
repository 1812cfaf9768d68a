/* The narrowest rule that matches gives the budget: a repository's, then its owner's, then *, then
 * CACHE_REPOSITORY_MAX_SIZE_BYTES. A budget that is too small deletes entries, so in doubt the
 * larger one holds. */
#include "engine/rules/budgets.h"

#include "base/text.h"
#include "engine/access/names.h"
#include "engine/rules/owners.h"
#include "engine/rules/rules_file.h"

#include <sys/param.h>

/* Whether a name that has no id yet may turn out to be this repository's. */
static bool may_come_to_cover(const struct pattern *pattern, struct candidate repository)
{
    const char *owner = pattern->ids.owner;
    return pattern_is_unresolved(pattern) && parse_count(repository.repository, &(int64_t){0}) &&
           (!*owner || !*repository.owner || strcmp(owner, repository.owner) == 0);
}

int64_t budget_under(const struct engine *engine, const struct rules *rules,
                     struct candidate repository)
{
    int64_t budget = engine->settings->cache_repository_max_size_bytes;
    enum pattern_kind narrower = PATTERN_ANY; /* the widest kind that can still overrule it */
    for (size_t index = 0; index < rules->budget_count; index++) {
        const struct budget_rule *rule = &rules->budgets[index];
        if (rule->match.kind >= narrower && pattern_covers(&rule->match, repository)) {
            budget = rule->bytes;
            narrower = rule->match.kind + 1;
        }
    }
    for (size_t index = 0; budget > 0 && index < rules->budget_count; index++) {
        const struct budget_rule *rule = &rules->budgets[index];
        if (rule->match.kind >= narrower && may_come_to_cover(&rule->match, repository))
            budget = rule->bytes > 0 ? MAX(budget, rule->bytes) : 0;
    }
    return budget;
}

int64_t repository_budget(struct engine *engine, const char *repository)
{
    struct github_ids ids = {0};
    if (engine->settings->rules_file &&
        owner_find(engine, repository, &ids, &(struct error){0}) != STATUS_OK)
        return 0;
    int64_t budget =
        budget_under(engine, rules_hold(engine), (struct candidate){repository, ids.owner, NULL});
    rules_release(engine);
    return budget;
}

int64_t least_repository_budget(struct engine *engine)
{
    int64_t least = engine->settings->cache_repository_max_size_bytes;
    const struct rules *rules = rules_hold(engine);
    for (size_t index = 0; index < rules->budget_count; index++) {
        int64_t bytes = rules->budgets[index].bytes;
        if (bytes > 0 && (least == 0 || bytes < least))
            least = bytes;
    }
    rules_release(engine);
    return least;
}
