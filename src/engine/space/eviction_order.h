/* Which entries are evicted next: for the Storage Budget, a repository's budget and free space. */
#pragma once

#include "catalog/removal.h"
#include "engine/engine.h"

/* What keeps an entry from eviction, from the weakest reason to the strongest. */
enum guard {
    GUARD_NONE,
    GUARD_DEFAULT_BRANCH,
    GUARD_SMALL_REPOSITORY,
    GUARD_COUNT,
};

/* Start it zeroed, which is the order for the whole cache. */
struct eviction_order {
    char repository[REPOSITORY_MAX_BYTES + 1]; /* only this one's entries, unless it is empty */
    bool is_for_repository_budget;             /* so being small is no guard */
    bool spares_buildkit_hits;
    bool spares_small_payloads;
    /* Of those. No guard counts on evicting these bytes, or it could stop eviction. */
    int64_t spared_bytes;
    /* Nothing is removed, so each call goes on as if what it gave before had been. */
    bool is_preview;
    enum guard previewed_guard; /* gives the entries with this guard, in place of the victims */

    /* The rest is private. */
    struct recency_walk dead;
    struct recency_walk live;
    struct holding *holdings;
    int64_t first_victim_at; /* 0 until this lap has found one */
};

/* Goes back to the first entry, and frees what the order holds. */
void eviction_order_restart(struct eviction_order *order);

/* Gives the next victims, and no more than it takes to add up to `wanted_bytes`. They come again
 * unless they are removed. A call does a bounded amount of work, so it may find none although there
 * are some: `victims->more` says whether to call again. */
MUST_CHECK enum status eviction_order_next(struct engine *engine, struct eviction_order *order,
                                           int64_t wanted_bytes, struct victims *victims,
                                           struct error *error);
