/* Eviction works in passes: one for each repository that is over its budget, then one for the whole
 * cache. A pass follows the order in eviction_order.c, removes a batch at each step, and ends when
 * usage is down to 90% of the budget or all that is left is guarded.
 *
 * It takes no lock and reserves nothing ahead. Replicas that evict at once choose the same victims,
 * and each reads usage after choosing, so together they take no more than one would. */
#include "engine/space/eviction.h"

#include "catalog/usage.h"
#include "engine/rules/budgets.h"
#include "engine/space/ages.h"
#include "engine/space/removal.h"

enum {
    TARGET_PERCENT = 90
};

int64_t eviction_target(int64_t budget)
{
    return budget / 100 * TARGET_PERCENT + budget % 100 * TARGET_PERCENT / 100;
}

static bool is_over(int64_t usage, int64_t budget)
{
    return budget > 0 && usage > budget;
}

static bool is_far_over(int64_t usage, int64_t budget)
{
    return is_over(usage - budget / 10, budget);
}

void budget_note_save(struct engine *engine, const char *repository, int64_t payload_bytes,
                      int64_t repository_bytes)
{
    int64_t bytes = usage_adjust(engine, payload_bytes);
    int64_t own_budget = repository_budget(engine, repository);
    bool is_behind = is_far_over(bytes - payload_bytes, engine->budget_bytes) ||
                     is_far_over(repository_bytes - payload_bytes, own_budget);

    /* Many saves can outrun the eviction task's one thread, so while it is behind, each save waits
     * for one step of it. A failing step may take a whole timeout, so no save waits for that. */
    struct error error;
    if (is_behind && !background_task_state(engine, TASK_EVICT).is_failing)
        (void)!engine_step(engine, TASK_EVICT, &(struct progress){0}, &error);
    if (is_over(bytes, engine->budget_bytes) || is_over(repository_bytes, own_budget))
        background_wake(engine, TASK_EVICT);
}

/* Keeps only the first victims, as many as it takes to add up to `wanted_bytes`. */
static void victims_trim(struct victims *victims, int64_t wanted_bytes)
{
    size_t count = 0;
    while (count < victims->count && wanted_bytes > 0)
        wanted_bytes -= victims->items[count++].size;
    victims->count = count;
}

/* Call it before the victims are removed, which reorders them. */
static void walk_past(struct recency_walk *walk, const struct victims *victims)
{
    if (victims->count == 0)
        return;
    walk->after_recency = victims->items[victims->count - 1].recency;
    walk->after_location = victims->items[victims->count - 1].location;
}

/* Moves on to the next repository that is over its budget. STATUS_ABSENT after the last. */
static enum status next_repository_over(struct engine *engine,
                                        char repository[REPOSITORY_MAX_BYTES + 1], int64_t *budget,
                                        struct error *error)
{
    int64_t least = least_repository_budget(engine);
    int64_t usage = 0;
    enum status status = least > 0 ? STATUS_OK : STATUS_ABSENT;
    for (*budget = 0; status == STATUS_OK && !is_over(usage, *budget);) {
        status = catalog_next_repository_over(engine->catalog, least, repository, error);
        *budget = status == STATUS_OK ? repository_budget(engine, repository) : 0;
        if (*budget > 0)
            status = catalog_usage(engine->catalog, repository, &usage, error);
    }
    return status;
}

/* Chooses the next repository that is over its budget and, after the last, the whole cache. */
static enum status begin_pass(struct engine *engine, struct error *error)
{
    struct eviction_order *order = &engine->eviction_order;
    int64_t budget = 0;

    enum status status = next_repository_over(engine, order->repository, &budget, error);
    if (status == STATUS_ABSENT) {
        int64_t usage = 0;
        order->repository[0] = '\0';
        budget = engine->budget_bytes;
        status = catalog_usage(engine->catalog, "", &usage, error);
        if (!is_over(usage, budget))
            return status;
    }
    if (status != STATUS_OK)
        return status;
    eviction_order_restart(order);
    order->is_for_repository_budget = *order->repository;
    engine->eviction_target = eviction_target(budget);
    return removal_prepare(engine, error);
}

static enum status continue_pass(struct engine *engine, struct progress *progress,
                                 struct error *error)
{
    struct eviction_order *order = &engine->eviction_order;
    struct victims victims;
    int64_t usage = 0;

    enum status status = eviction_order_next(engine, order, INT64_MAX, &victims, error);
    if (status == STATUS_OK)
        status = catalog_usage(engine->catalog, order->repository, &usage, error);
    if (status != STATUS_OK)
        return status;

    if (victims.more && usage > engine->eviction_target) {
        progress->more = true;
        victims_trim(&victims, usage - engine->eviction_target);
        enum removal_reason reason =
            *order->repository ? REMOVAL_OVER_REPOSITORY_BUDGET : REMOVAL_EVICTED;
        return entries_remove(engine, victims.items, victims.count, reason, progress, error);
    }
    log_event(engine->runtime->log, LOG_INFO, "eviction ended",
              LOG_TEXT("repository", *order->repository ? order->repository : NULL),
              LOG_NUMBER("usage", usage), LOG_NUMBER("target", engine->eviction_target));
    engine->eviction_target = -1;
    progress->more = *order->repository != '\0';
    return STATUS_OK;
}

enum status entries_evict(struct engine *engine, struct progress *progress, struct error *error)
{
    enum status status = engine->eviction_target < 0 ? begin_pass(engine, error) : STATUS_OK;
    if (status == STATUS_OK && engine->eviction_target >= 0)
        status = continue_pass(engine, progress, error);
    return status;
}

enum status entries_expire(struct engine *engine, struct progress *progress, struct error *error)
{
    struct recency_walk *walk = &engine->expiry_walk;
    struct victims victims;
    int64_t idle_ms = (int64_t)(engine->settings->cache_cleanup_older_than_days * (double)DAY_MS);

    /* Even with expiry off, or this time would count as a gap once it is turned on. */
    enum status status = age_cutoff(engine, idle_ms, &walk->unused_since, error);
    if (idle_ms == 0)
        return status;
    if (status == STATUS_OK && walk->after_location == 0)
        status = removal_prepare(engine, error);
    if (status == STATUS_OK)
        status = catalog_least_recent(engine->catalog, walk, &victims, error);
    if (status == STATUS_OK) {
        walk_past(walk, &victims);
        status =
            entries_remove(engine, victims.items, victims.count, REMOVAL_EXPIRED, progress, error);
    }

    progress->more = status == STATUS_OK && victims.count == VICTIM_BATCH;
    if (!progress->more)
        *walk = (struct recency_walk){0};
    return status;
}
