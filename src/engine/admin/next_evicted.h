/* Lists entries in the order in which an eviction that began now would take them. */
#pragma once

#include "catalog/entries.h"
#include "engine/state.h"

/* As catalog_list_entries, for ORDER_NEXT_EVICTED. */
MUST_CHECK enum status next_evicted_list(struct engine *engine, const struct entry_page *page,
                                         struct entry_list *list, struct error *error);
