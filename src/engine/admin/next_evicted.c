/* Whether an entry is guarded depends on what goes before it, so no index holds this order. The
 * listing runs eviction's own code as a preview: once for the victims, and once more for the
 * entries that each guard keeps. It stops when the page is full. */
#include "engine/admin/next_evicted.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>

struct listing {
    const struct entry_page *page;
    struct entry_list *list;
    struct entry_list batch;
    int64_t found; /* entries that meet the filter, those on earlier pages too */
    int64_t enough;
};

/* Adds the victims that meet the filter and belong on the page. */
static enum status add_victims(struct engine *engine, struct listing *listing,
                               const struct victims *victims, struct error *error)
{
    int64_t ids[VICTIM_BATCH];
    struct entry_page page = {.filter = listing->page->filter, .capacity = VICTIM_BATCH};
    page.filter.ids = ids;
    page.filter.id_count = victims->count;
    for (size_t index = 0; index < victims->count; index++)
        ids[index] = victims->items[index].location;

    const struct entry_list *batch = &listing->batch;
    enum status status = catalog_list_entries(engine->catalog, &page, &listing->batch, error);
    if (status != STATUS_OK)
        return status;
    for (size_t index = 0; index < victims->count && listing->found < listing->enough; index++)
        for (size_t place = 0; place < batch->count; place++)
            if (batch->entries[place].id == ids[index] &&
                listing->found++ >= listing->page->skipped)
                listing->list->entries[listing->list->count++] = batch->entries[place];
    return STATUS_OK;
}

static enum status add_guarded_by(struct engine *engine, struct listing *listing, enum guard guard,
                                  struct error *error)
{
    const char *repository = listing->page->filter.repository;
    struct eviction_order order = {.is_preview = true, .previewed_guard = guard};
    struct victims victims = {.more = true};
    enum status status = STATUS_OK;

    text_copy(order.repository, sizeof order.repository, repository ? repository : "");
    while (status == STATUS_OK && victims.more && listing->found < listing->enough) {
        status = eviction_order_next(engine, &order, INT64_MAX, &victims, error);
        if (status == STATUS_OK && victims.count > 0)
            status = add_victims(engine, listing, &victims, error);
    }
    eviction_order_restart(&order);
    return status;
}

enum status next_evicted_list(struct engine *engine, const struct entry_page *page,
                              struct entry_list *list, struct error *error)
{
    struct listing listing = {page, list, .enough = page->skipped + page->capacity};
    listing.batch.entries = reallocate(NULL, VICTIM_BATCH, sizeof *listing.batch.entries);

    /* With the total known, the walk can end at the last entry that meets the filter. */
    const struct entry_page counted = {.filter = page->filter,
                                       .capacity = 1,
                                       .wants_total = true,
                                       .count_limit = page->count_limit};
    enum status status = catalog_list_entries(engine->catalog, &counted, &listing.batch, error);
    list->count = 0;
    list->total = listing.batch.total;
    if (list->total < listing.enough && (page->count_limit == 0 || list->total < page->count_limit))
        listing.enough = list->total > page->skipped ? list->total : 0;

    for (enum guard guard = GUARD_NONE; status == STATUS_OK && guard < GUARD_COUNT; guard++)
        status = add_guarded_by(engine, &listing, guard, error);
    free(listing.batch.entries);
    return status;
}
