#include "cache/cached.h"

#include "base/memory.h"

#include <stdlib.h>
#include <xxhash.h>

struct hashed_key hash_key(struct bytes key, uint64_t seed)
{
    return (struct hashed_key){key, (unsigned)XXH3_64bits_withSeed(key.data, key.size, seed)};
}

struct cached *cached_create(struct bytes contents)
{
    struct cached *value = allocate(sizeof *value + contents.size + 1);

    atomic_init(&value->references, 1);
    value->size = contents.size;
    if (contents.size > 0)
        memcpy(value->data, contents.data, contents.size);
    return value;
}

struct cached *cached_retain(struct cached *value)
{
    atomic_fetch_add_explicit(&value->references, 1, memory_order_relaxed);
    return value;
}

void cached_release(struct cached *value)
{
    if (value && atomic_fetch_sub(&value->references, 1) == 1)
        free(value);
}
