/* A returned handle goes to whoever asks first. Keeping it for the longest waiter would leave it
 * idle until that thread is scheduled, and make every later borrower sleep too. */
#include "base/pool.h"

#include "base/memory.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

struct pool {
    const struct pool_type *type;
    void *context;
    size_t capacity;

    pthread_mutex_t lock;
    pthread_cond_t place_freed;
    size_t lent_count; /* with those being made */
    size_t idle_count;
    void *idle[];
};

struct pool *pool_open(const struct pool_type *type, void *context, size_t capacity)
{
    REQUIRE(capacity > 0);
    struct pool *pool = allocate(sizeof *pool + capacity * sizeof pool->idle[0]);
    pool->type = type;
    pool->context = context;
    pool->capacity = capacity;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->place_freed, NULL);
    return pool;
}

void pool_close(struct pool *pool)
{
    if (!pool)
        return;
    REQUIRE(pool->lent_count == 0);
    pool_empty(pool);
    pthread_cond_destroy(&pool->place_freed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

enum status pool_borrow(struct pool *pool, void **handle, struct error *error)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->lent_count == pool->capacity)
        pthread_cond_wait(&pool->place_freed, &pool->lock);
    pool->lent_count++;
    *handle = pool->idle_count > 0 ? pool->idle[--pool->idle_count] : NULL;
    pthread_mutex_unlock(&pool->lock);

    enum status status = *handle ? STATUS_OK : pool->type->create(pool->context, handle, error);
    if (status != STATUS_OK)
        pool_return(pool, NULL);
    return status;
}

/* A NULL handle gives back its place alone. */
void pool_return(struct pool *pool, void *handle)
{
    pthread_mutex_lock(&pool->lock);
    REQUIRE(pool->lent_count > 0);
    pool->lent_count--;
    if (handle)
        pool->idle[pool->idle_count++] = handle;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->place_freed);
}

void pool_discard(struct pool *pool, void *handle)
{
    pool->type->destroy(handle);
    pool_return(pool, NULL);
}

void pool_empty(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    size_t count = pool->idle_count;
    void **handles = duplicate(pool->idle, count * sizeof *handles);
    pool->idle_count = 0;
    pthread_mutex_unlock(&pool->lock);

    for (size_t index = 0; index < count; index++)
        pool->type->destroy(handles[index]);
    free(handles);
}
