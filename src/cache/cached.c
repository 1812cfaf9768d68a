#include "cache/cached.h"

#include "base/memory.h"

#include <stdlib.h>

#define ODD_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static uint64_t scramble(uint64_t word)
{
    word *= ODD_MULTIPLIER;
    word = (word ^ (word >> 32)) * ODD_MULTIPLIER;
    return word ^ (word >> 32);
}

/* No word waits for the one before, so the processor overlaps them: a token is 2 KiB, and is hashed
 * on every request. */
struct hashed_key hash_key(struct bytes key, uint64_t seed)
{
    const unsigned char *next = key.data;
    size_t left = key.size;
    uint64_t sum = key.size;
    uint64_t word;

    for (; left >= sizeof word; next += sizeof word, left -= sizeof word) {
        memcpy(&word, next, sizeof word);
        sum += scramble(word ^ seed);
        seed += ODD_MULTIPLIER;
    }
    for (word = 0; left > 0; left--)
        word = word << 8 | *next++;
    return (struct hashed_key){key, (unsigned)scramble(sum + scramble(word ^ seed))};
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
