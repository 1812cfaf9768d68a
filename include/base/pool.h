/* A bounded set of handles (database, Valkey, curl), made when first needed. Under load a borrower
 * waits its turn: no refusal is safe for every client. The last one returned is lent first. */
#pragma once

#include "base/status.h"

#include <stddef.h>

struct pool_type {
    /* Runs with no lock held, and may block. */
    enum status (*create)(void *context, void **handle, struct error *error);
    void (*destroy)(void *handle);
};

struct pool;

struct pool *pool_open(const struct pool_type *type, void *context, size_t capacity);
/* Every handle must be back. */
void pool_close(struct pool *pool);

/* Fails only as `create` does. */
MUST_CHECK enum status pool_borrow(struct pool *pool, void **handle, struct error *error);
void pool_return(struct pool *pool, void *handle);
/* For a broken handle: destroys it and frees its place. */
void pool_discard(struct pool *pool, void *handle);
/* Destroys the idle handles, for when one broken handle means that all are. */
void pool_empty(struct pool *pool);
