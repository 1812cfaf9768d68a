#include "engine/space/limits.h"

#include "catalog/overhead.h"
#include "engine/rules/budgets.h"
#include "engine/space/eviction.h"
#include "engine/space/free_space.h"

#include <inttypes.h>

struct size_limit payload_limit(const struct engine *engine, int64_t repository_budget)
{
    const struct size_limit budgets[] = {
        {engine->budget_bytes, "the Storage Budget"},
        {repository_budget, "the repository's budget"},
    };
    struct size_limit least = {PAYLOAD_MAX_BYTES, "the limit of 100 GiB"};
    for (size_t index = 0; index < COUNT_OF(budgets); index++)
        if (budgets[index].bytes > 0 && budgets[index].bytes < least.bytes)
            least = budgets[index];
    return least;
}

enum status payload_limit_check(struct size_limit limit, int64_t payload_bytes, struct error *error)
{
    if (payload_bytes <= limit.bytes)
        return STATUS_OK;
    return fail(error, STATUS_TOO_LARGE, "the payload is larger than %s (%" PRId64 " bytes)",
                limit.name, limit.bytes);
}

enum status budget_admit(struct engine *engine, const char *repository, int64_t payload_bytes,
                         struct error *error)
{
    return payload_limit_check(payload_limit(engine, repository_budget(engine, repository)),
                               payload_bytes, error);
}

bool budgets_surely_keep(struct engine *engine, int64_t payload_bytes)
{
    return payload_bytes <=
           eviction_target(payload_limit(engine, least_repository_budget(engine)).bytes);
}

enum status budget_finalize(struct engine *engine, struct new_entry *entry, struct error *error)
{
    const int64_t size = entry->payload->size;
    const int64_t repeated_bytes = size - entry->upload->stored_bytes;
    const bool has_unsent_bytes = repeated_bytes > 0 || entry->upload->has_copies;
    const int64_t storage_budget = engine->budget_bytes;
    const int64_t own_budget = repository_budget(engine, entry->repository);

    if (has_unsent_bytes || size > eviction_target(storage_budget))
        entry->most_usage = storage_budget;
    if (has_unsent_bytes || size > eviction_target(own_budget))
        entry->most_repository_bytes = own_budget;

    enum status status = repeated_bytes > 0 && !free_space_has_room(engine, repeated_bytes)
                             ? fail(error, STATUS_TOO_LARGE, "it does not fit in the free space")
                             : catalog_finalize(engine->catalog, entry, error);
    if (status != STATUS_TOO_LARGE)
        return status;
    return fail(error, status, "nothing is evicted for a payload that %s, and %s",
                has_unsent_bytes ? "repeats or copies blocks" : "is over 90% of a budget",
                error->message);
}

enum status budget_admit_beside_holds(struct engine *engine, const char *repository,
                                      struct error *error)
{
    const int64_t storage_budget = engine->budget_bytes;
    const int64_t own_budget = repository_budget(engine, repository);
    struct long_holds holds = {.repository = repository};
    if (storage_budget == 0 && own_budget == 0)
        return STATUS_OK;
    enum status status = catalog_total_long_holds(engine->catalog, &holds, error);
    if (status != STATUS_OK || holds.repository_bytes == 0)
        return status;

    bool has_its_share = holds.repository_bytes >= holds.bytes / holds.repository_count;
    if ((own_budget > 0 && holds.repository_bytes > own_budget / 2) ||
        (storage_budget > 0 && holds.bytes > storage_budget / 2 && has_its_share))
        return fail(error, STATUS_TOO_LARGE,
                    "evicted layers that are held for running builds take over half of a budget, "
                    "and %" PRId64 " bytes of them are this repository's",
                    holds.repository_bytes);
    return STATUS_OK;
}
