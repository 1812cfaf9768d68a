/* The memory that a server's buffered bodies share. A request takes all that its body will need
 * in one step, so no two requests can wait for each other. One that took it unauthenticated may
 * take more for its reply, since those always leave room. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

struct body_budget {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    size_t used_bytes;
    size_t waiter_count;
    bool has_refused;
};

#define BODY_BUDGET_INITIALIZER                                          \
    {                                                                    \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0, false \
    }

/* Returns the amount to give back. An authenticated request waits for room. Any other gets 0 if
 * there is none. */
size_t body_budget_take(struct body_budget *budget, size_t bytes, bool is_authenticated);
void body_budget_give_back(struct body_budget *budget, size_t bytes);

/* Whether a request is waiting, or has been refused since the last call. */
bool body_budget_ran_short(struct body_budget *budget);
