#include "http/body_budget.h"

#include "base/limits.h"

#include <sys/param.h>

/* A request is let in while the total stays within the ceiling for its kind. So unauthenticated
 * bodies always leave room for a large one, and large ones leave room for the usual. */
enum {
    UNAUTHENTICATED_CEILING_BYTES = 16 * MIB,
    LARGE_CEILING_BYTES = 48 * MIB,
    CEILING_BYTES = 64 * MIB,
    LARGE_BYTES = 4 * MIB,
    /* A body that needs more counts as this much, and there is room for only one such. */
    MOST_BYTES = LARGE_CEILING_BYTES - UNAUTHENTICATED_CEILING_BYTES,
};

size_t body_budget_take(struct body_budget *budget, size_t bytes, bool is_authenticated)
{
    size_t taken = MIN(bytes, MOST_BYTES);
    pthread_mutex_lock(&budget->lock);
    if (is_authenticated) {
        size_t ceiling = taken > LARGE_BYTES ? LARGE_CEILING_BYTES : CEILING_BYTES;
        budget->waiter_count++;
        while (budget->used_bytes + taken > ceiling)
            pthread_cond_wait(&budget->returned, &budget->lock);
        budget->waiter_count--;
    } else if (budget->used_bytes + taken > UNAUTHENTICATED_CEILING_BYTES) {
        budget->has_refused = true;
        taken = 0;
    }
    budget->used_bytes += taken;
    pthread_mutex_unlock(&budget->lock);
    return taken;
}

void body_budget_give_back(struct body_budget *budget, size_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    budget->used_bytes -= bytes;
    pthread_cond_broadcast(&budget->returned);
    pthread_mutex_unlock(&budget->lock);
}

bool body_budget_ran_short(struct body_budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    bool ran_short = budget->waiter_count > 0 || budget->has_refused;
    budget->has_refused = false;
    pthread_mutex_unlock(&budget->lock);
    return ran_short;
}
