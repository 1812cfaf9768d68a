/* Dead entries go first, and then the others by Cache Recency. Two guards pass a live entry over:
 *
 * - A repository that holds less than an equal share keeps what it has used in the last week.
 * - While other refs hold more than half of a repository's bytes, its default branch is kept.
 *
 * Neither can stop eviction. A full cache has a repository with at least its share, and that one
 * has entries on other refs, or else an unguarded default branch.
 *
 * A lap walks the entries once, from the least recently used, so a guarded entry is read once in a
 * lap and not once for each victim. A guard that has applied to a repository lasts for the rest of
 * the lap, or its newer entries would go before the older ones that were passed over. */
#include "engine/space/eviction_order.h"

#include "base/memory.h"
#include "base/text.h"
#include "catalog/usage.h"
#include "engine/space/free_space.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

#define RECENT_USE_MS (7 * DAY_MS)
/* After its first victim. Then a new lap looks again at what was passed over. */
#define LAP_MS MINUTE_MS

enum {
    BATCHES_READ_PER_CALL = RECENCY_STRETCH / VICTIM_BATCH
};

/* What a lap knows of one repository. */
struct holding {
    char repository[REPOSITORY_MAX_BYTES + 1];
    /* Of victims that are not removed yet, and so are still in the repository's totals. */
    int64_t chosen_bytes;
    int64_t chosen_other_ref_bytes;
    bool is_small;
    bool guards_default_branch;
    UT_hash_handle hh;
};

/* One call's work. */
struct choice {
    struct eviction_order *order;
    struct victims *victims;
    int64_t wanted_bytes;
    int64_t share_bytes; /* 0 if no repository is guarded for being small */
    bool has_reached_last_week;
};

void eviction_order_restart(struct eviction_order *order)
{
    struct holding *holding = order->holdings;
    HASH_CLEAR(hh, order->holdings);
    while (holding) {
        struct holding *next = holding->hh.next;
        free(holding);
        holding = next;
    }
    order->dead = order->live = (struct recency_walk){0};
    order->first_victim_at = 0;
}

static struct holding *holding_of(struct eviction_order *order, const char *repository)
{
    struct holding *holding = NULL;
    HASH_FIND_STR(order->holdings, repository, holding);
    if (!holding) {
        holding = allocate(sizeof *holding);
        text_copy(holding->repository, sizeof holding->repository, repository);
        HASH_ADD_STR(order->holdings, repository, holding);
    }
    return holding;
}

/* The shares are of the Storage Budget or, if the volume fills first, of what the cache holds. A
 * repository that is alone can lose entries only to its own saves. */
static enum status measure_share(struct engine *engine, struct choice *choice, struct error *error)
{
    struct repository_totals totals = {0};
    enum status status = choice->order->is_for_repository_budget
                             ? STATUS_OK
                             : catalog_total_repositories(engine->catalog, &totals, error);
    if (status != STATUS_OK || totals.count < 2)
        return status;

    int64_t room = engine->budget_bytes;
    if (totals.bytes < room && !free_space_has_room(engine, room - totals.bytes))
        room = totals.bytes;
    choice->share_bytes = MAX(room - choice->order->spared_bytes, 0) / totals.count;
    return STATUS_OK;
}

static enum guard guard_of_live(struct choice *choice, struct holding *holding,
                                const struct victim *entry)
{
    int64_t bytes = entry->repository_bytes - holding->chosen_bytes;
    int64_t other_ref_bytes = entry->repository_other_ref_bytes - holding->chosen_other_ref_bytes;

    choice->has_reached_last_week = entry->idle_ms < RECENT_USE_MS;
    if (choice->has_reached_last_week && bytes < choice->share_bytes)
        holding->is_small = true;
    if (holding->is_small)
        return GUARD_SMALL_REPOSITORY;
    if (entry->is_on_other_ref)
        return GUARD_NONE;
    if (other_ref_bytes > MAX(bytes / 2, choice->order->spared_bytes))
        holding->guards_default_branch = true;
    return holding->guards_default_branch ? GUARD_DEFAULT_BRANCH : GUARD_NONE;
}

static void consider(struct choice *choice, const struct victim *entry, bool is_dead)
{
    struct holding *holding = holding_of(choice->order, entry->repository);
    enum guard guard = is_dead ? GUARD_NONE : guard_of_live(choice, holding, entry);
    if (guard == GUARD_NONE) {
        holding->chosen_bytes += entry->size;
        holding->chosen_other_ref_bytes += entry->is_on_other_ref ? entry->size : 0;
    }
    if (guard == choice->order->previewed_guard) {
        choice->victims->items[choice->victims->count++] = *entry;
        choice->wanted_bytes -= entry->size;
    }
}

static bool has_enough(const struct choice *choice)
{
    return choice->victims->count == VICTIM_BATCH || choice->wanted_bytes <= 0;
}

/* Considers the next batch of the walk, and advances it. Sets `victims->more` unless it ended. */
static enum status walk_one_batch(struct engine *engine, struct choice *choice,
                                  struct recency_walk *walk, struct victims *batch,
                                  struct error *error)
{
    enum status status = catalog_least_recent(engine->catalog, walk, batch, error);
    if (status != STATUS_OK)
        return status;

    bool is_dead = walk->kind == WALK_DEAD;
    choice->victims->more = batch->count == VICTIM_BATCH || batch->stretch_end > 0;
    for (const struct victim *entry = batch->items; entry < batch->items + batch->count; entry++) {
        if (has_enough(choice)) {
            choice->victims->more = true;
            return STATUS_OK;
        }
        consider(choice, entry, is_dead);
        walk->after_recency = entry->recency;
        walk->after_location = entry->location;
    }
    if (batch->count < VICTIM_BATCH && batch->stretch_end > 0) {
        walk->after_recency = batch->stretch_end;
        walk->after_location = INT64_MAX;
    }
    return STATUS_OK;
}

static enum status walk_on(struct engine *engine, struct choice *choice, enum walk_kind kind,
                           struct error *error)
{
    struct eviction_order *order = choice->order;
    struct recency_walk *walk = kind == WALK_DEAD ? &order->dead : &order->live;
    struct victims *victims = choice->victims;
    struct victims batch;
    enum status status = STATUS_OK;

    walk->kind = kind;
    walk->spares_buildkit_hits = order->spares_buildkit_hits;
    walk->spares_small_payloads = order->spares_small_payloads;
    walk->takes_leased = order->is_preview;
    text_copy(walk->repository, sizeof walk->repository, order->repository);
    /* One batch of a repository's walk may have looked at a whole stretch of others' entries. */
    int batches_left = *order->repository ? 1 : BATCHES_READ_PER_CALL;
    do
        status = walk_one_batch(engine, choice, walk, &batch, error);
    while (status == STATUS_OK && victims->more && !has_enough(choice) && --batches_left > 0);

    if (victims->count > 0 && !order->is_preview) {
        walk->after_recency = victims->items[0].recency;
        walk->after_location = victims->items[0].location - 1;
    }
    victims->more |= victims->count > 0;
    return status;
}

/* Among the last week's entries, the lap ends once every repository is small or was found so. */
static enum status end_if_all_are_guarded(struct engine *engine, struct choice *choice,
                                          struct error *error)
{
    char repository[REPOSITORY_MAX_BYTES + 1] = "";
    enum status status = STATUS_OK;
    do
        status = catalog_next_repository_over(engine->catalog, choice->share_bytes - 1, repository,
                                              error);
    while (status == STATUS_OK && holding_of(choice->order, repository)->is_small);
    choice->victims->more = status == STATUS_OK;
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

/* Since the last call, its victims have been removed or spared, and other entries may have died. */
static void catch_up(struct engine *engine, struct eviction_order *order)
{
    if (order->first_victim_at > 0 && llabs(engine_now(engine) - order->first_victim_at) >= LAP_MS)
        eviction_order_restart(order);
    for (struct holding *holding = order->holdings; holding; holding = holding->hh.next)
        holding->chosen_bytes = holding->chosen_other_ref_bytes = 0;
    /* A repository's walk keeps its place, or it would pass others' dead entries at each call. */
    if (!*order->repository)
        order->dead = (struct recency_walk){0};
}

enum status eviction_order_next(struct engine *engine, struct eviction_order *order,
                                int64_t wanted_bytes, struct victims *victims, struct error *error)
{
    struct choice choice = {.order = order, .victims = victims, .wanted_bytes = wanted_bytes};
    victims->count = 0;
    victims->more = false;
    if (!order->is_preview)
        catch_up(engine, order);

    enum status status = walk_on(engine, &choice, WALK_DEAD, error);
    if (status == STATUS_OK && !victims->more)
        status = measure_share(engine, &choice, error);
    if (status == STATUS_OK && !victims->more)
        status = walk_on(engine, &choice, WALK_LIVE, error);
    if (status != STATUS_OK || order->is_preview)
        return status;

    if (victims->count > 0 && order->first_victim_at == 0)
        order->first_victim_at = engine_now(engine);
    if (victims->count == 0 && victims->more && choice.has_reached_last_week)
        status = end_if_all_are_guarded(engine, &choice, error);
    if (status == STATUS_OK && !victims->more) {
        /* What this lap took may have lifted a guard, so it takes a lap with no victim to end. */
        victims->more = order->first_victim_at > 0;
        eviction_order_restart(order);
    }
    return status;
}
