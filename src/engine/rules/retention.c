/* One pass over the entries serves all rules, however many there are. It goes by partition (one
 * repository, ref and version), newest first, so keep-newest is a counter for each rule. The rest
 * of a partition that no rule selects is skipped.
 *
 * A step reads one page. A pass begins when the rules change, and otherwise after a rest that grows
 * with the entries that the last one read, so its share of the server's time stays small. */
#include "engine/rules/retention.h"

#include "base/memory.h"
#include "base/text.h"
#include "catalog/partition_walk.h"
#include "engine/rules/rules_file.h"
#include "engine/space/ages.h"
#include "engine/space/removal.h"

#include <stdlib.h>

enum {
    PAGE_REST_MS = 10,
    PASS_REST_MS = MINUTE_MS,
    PASS_REST_MS_PER_ENTRY = 1,
};

/* A rule that selects the present partition. */
struct selector {
    size_t rule;
    int64_t kept; /* entries with its prefix so far */
};

struct pass {
    struct walk_page page;
    struct selector selectors[RULES_MAX_ITEMS];
    size_t selector_count;
    int64_t entries_read;

    /* For each rule: its unused-for, and the latest Cache Recency that has reached that age. */
    int64_t ages_ms[RULES_MAX_ITEMS];
    int64_t cutoffs[RULES_MAX_ITEMS];
    size_t rule_count;
    size_t cutoff_count;
};

struct retention {
    struct pass *pass; /* NULL between passes */
    int64_t revision;  /* of the rules that the latest pass began with */
    int64_t ended_at;
    int64_t rest_ms;
};

static struct pass *pass_begin(const struct rules *rules, bool wants_sizes)
{
    struct pass *pass = allocate(sizeof *pass);
    pass->page.after = walk_start();
    pass->page.wants_sizes = wants_sizes;
    pass->rule_count = rules->retention_count;
    for (size_t index = 0; index < pass->rule_count; index++)
        pass->ages_ms[index] = rules->retention[index].unused_ms;
    return pass;
}

/* The first page also finds the cutoffs. */
static enum status read_page(struct engine *engine, struct pass *pass, struct error *error)
{
    for (; pass->cutoff_count < pass->rule_count; pass->cutoff_count++) {
        int64_t age_ms = pass->ages_ms[pass->cutoff_count];
        int64_t *cutoff = &pass->cutoffs[pass->cutoff_count];
        *cutoff = INT64_MAX;
        enum status status = age_ms > 0 ? age_cutoff(engine, age_ms, cutoff, error) : STATUS_OK;
        if (status != STATUS_OK)
            return status;
    }
    return catalog_walk_partitions(engine->catalog, &pass->page, error);
}

static void enter_partition(struct pass *pass, const struct rules *rules,
                            const struct walked_entry *entry)
{
    const struct candidate repository = {entry->victim.repository, entry->owner, NULL};
    pass->page.after.partition = entry->partition;
    pass->selector_count = 0;
    for (size_t index = 0; index < rules->retention_count; index++) {
        const struct retention_rule *rule = &rules->retention[index];
        if (pattern_covers(&rule->match, repository) && text_matches(entry->scope, rule->ref))
            pass->selectors[pass->selector_count++] = (struct selector){.rule = index};
    }
}

/* Moves the pass on to this entry. Returns the first rule that removes it, or NULL. */
static const struct retention_rule *judge(struct pass *pass, const struct rules *rules,
                                          const struct walked_entry *entry)
{
    if (memcmp(&entry->partition, &pass->page.after.partition, sizeof entry->partition) != 0)
        enter_partition(pass, rules, entry);
    pass->page.after.location = pass->selector_count > 0 ? entry->victim.location : 0;
    pass->entries_read++;

    struct selector *const end = pass->selectors + pass->selector_count;
    for (const struct selector *selector = pass->selectors; selector < end; selector++) {
        const struct retention_rule *rule = &rules->retention[selector->rule];
        if (selector->kept >= rule->keep_newest &&
            entry->victim.recency <= pass->cutoffs[selector->rule] &&
            text_after(entry->key, rule->prefix))
            return rule;
    }
    /* Only an entry that stays takes one of the places that keep-newest offers. */
    for (struct selector *selector = pass->selectors; selector < end; selector++)
        selector->kept += text_after(entry->key, rules->retention[selector->rule].prefix) != NULL;
    return NULL;
}

enum status retention_preview(struct engine *engine, const struct rules *rules,
                              struct entry_totals *totals, struct error *error)
{
    struct pass *pass = pass_begin(rules, true);
    const struct walk_page *page = &pass->page;
    enum status status = STATUS_OK;
    do {
        status = read_page(engine, pass, error);
        for (size_t index = 0; status == STATUS_OK && index < page->count; index++) {
            const struct retention_rule *rule = judge(pass, rules, &page->entries[index]);
            if (rule) {
                totals[rule - rules->retention].count++;
                totals[rule - rules->retention].bytes += page->entries[index].victim.size;
            }
        }
    } while (status == STATUS_OK && page->count == WALK_PAGE_ENTRIES);
    free(pass);
    return status;
}

/* A page's victims, by the reason that `explain` will give. */
struct removals {
    struct buffer unused;
    struct buffer surplus;
};

/* False if the rules are no longer those of the pass. */
static bool choose(struct engine *engine, struct removals *removals)
{
    struct pass *pass = engine->retention->pass;
    const struct rules *rules = rules_hold(engine);
    bool is_current = rules_revision(engine) == engine->retention->revision;
    for (size_t index = 0; is_current && index < pass->page.count; index++) {
        const struct walked_entry *entry = &pass->page.entries[index];
        const struct retention_rule *rule = judge(pass, rules, entry);
        if (rule)
            buffer_append(rule->unused_ms > 0 ? &removals->unused : &removals->surplus,
                          &entry->victim, sizeof entry->victim);
    }
    rules_release(engine);
    return is_current;
}

static enum status remove_all(struct engine *engine, const struct buffer *victims,
                              enum removal_reason reason, struct progress *progress,
                              struct error *error)
{
    /* A hit that is written now spares its entry. */
    enum status status = victims->size > 0 ? removal_prepare(engine, error) : STATUS_OK;
    if (status != STATUS_OK)
        return status;
    return entries_remove(engine, (struct victim *)victims->data,
                          victims->size / sizeof(struct victim), reason, progress, error);
}

static enum status continue_pass(struct engine *engine, struct progress *progress,
                                 struct error *error)
{
    struct pass *pass = engine->retention->pass;
    struct removals removals = {buffer_with_limit(SIZE_MAX), buffer_with_limit(SIZE_MAX)};
    enum status status = read_page(engine, pass, error);
    if (status != STATUS_OK)
        return status;

    progress->more = !choose(engine, &removals) || pass->page.count == WALK_PAGE_ENTRIES;
    status = remove_all(engine, &removals.unused, REMOVAL_RULE_UNUSED, progress, error);
    if (status == STATUS_OK)
        status = remove_all(engine, &removals.surplus, REMOVAL_RULE_SURPLUS, progress, error);
    buffer_free(&removals.unused);
    buffer_free(&removals.surplus);
    return status;
}

/* Begins a pass if one is due, and drops one that other rules began. */
static void schedule(struct engine *engine)
{
    struct retention *retention = engine->retention;
    const struct rules *rules = rules_hold(engine);
    int64_t revision = rules_revision(engine);
    bool has_rested = llabs(engine_now(engine) - retention->ended_at) >= retention->rest_ms ||
                      engine->waiting_cleanups > 0;
    if (revision != retention->revision || (!retention->pass && has_rested)) {
        free(retention->pass);
        retention->pass = rules->retention_count > 0 ? pass_begin(rules, false) : NULL;
        retention->revision = revision;
    }
    rules_release(engine);
}

enum status retention_apply(struct engine *engine, struct progress *progress, struct error *error)
{
    struct retention *retention = engine->retention;
    schedule(engine);
    if (!retention->pass)
        return STATUS_OK;

    enum status status = continue_pass(engine, progress, error);
    if (status == STATUS_OK && !progress->more) {
        retention->ended_at = engine_now(engine);
        retention->rest_ms = PASS_REST_MS + retention->pass->entries_read * PASS_REST_MS_PER_ENTRY;
        free(retention->pass);
        retention->pass = NULL;
    } else if (engine->waiting_cleanups == 0) {
        sleep_ms(PAGE_REST_MS);
    }
    return status;
}

struct retention *retention_open(void)
{
    return allocate(sizeof(struct retention));
}

void retention_close(struct retention *retention)
{
    free(retention->pass);
    free(retention);
}
