/* Eviction is by "second chance". Slots are queued oldest first, and room is made at the front,
 * except that a slot which was found since it was queued goes to the back. So a flood of keys that
 * never repeat spares those that do. An expired slot stays until it is replaced or evicted. */
#include "cache/l1.h"

#include "base/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <uthash.h>

enum {
    LEAST_SLOTS = 4 /* no value may take more than this share of the room */
};

struct slot {
    UT_hash_handle hh;
    struct cached *value;
    size_t cost_bytes;
    bool was_found;
    char key[];
};

struct l1 {
    pthread_mutex_t lock;
    struct slot *slots;
    size_t used_bytes;
    size_t limit_bytes;
};

static struct slot *find_slot(struct l1 *l1, struct hashed_key key)
{
    struct slot *slot;

    HASH_FIND_BYHASHVALUE(hh, l1->slots, key.bytes.data, key.bytes.size, key.hash, slot);
    return slot;
}

static void enqueue(struct l1 *l1, struct slot *slot, size_t key_size, unsigned hash)
{
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, l1->slots, slot->key, key_size, hash, slot);
    l1->used_bytes += slot->cost_bytes;
}

static void dequeue(struct l1 *l1, struct slot *slot)
{
    HASH_DEL(l1->slots, slot);
    l1->used_bytes -= slot->cost_bytes;
}

static void drop(struct l1 *l1, struct slot *slot)
{
    dequeue(l1, slot);
    cached_release(slot->value);
    free(slot);
}

static void shrink_to(struct l1 *l1, size_t size_bytes)
{
    while (l1->slots && l1->used_bytes > size_bytes) {
        struct slot *front = l1->slots;

        REQUIRE(!front->hh.prev);
        if (front->was_found) {
            front->was_found = false;
            dequeue(l1, front);
            enqueue(l1, front, front->hh.keylen, front->hh.hashv);
        } else {
            drop(l1, front);
        }
    }
}

struct l1 *l1_open(size_t limit_bytes)
{
    struct l1 *l1 = allocate(sizeof *l1);

    pthread_mutex_init(&l1->lock, NULL);
    l1->limit_bytes = limit_bytes;
    return l1;
}

void l1_close(struct l1 *l1)
{
    shrink_to(l1, 0);
    pthread_mutex_destroy(&l1->lock);
    free(l1);
}

struct cached *l1_find(struct l1 *l1, struct hashed_key key, int64_t now)
{
    struct cached *value = NULL;

    pthread_mutex_lock(&l1->lock);
    struct slot *slot = find_slot(l1, key);
    if (slot && now < slot->value->expires_at) {
        slot->was_found = true;
        value = cached_retain(slot->value);
    }
    pthread_mutex_unlock(&l1->lock);
    return value;
}

void l1_keep(struct l1 *l1, struct hashed_key key, struct cached *value)
{
    size_t cost_bytes = sizeof(struct slot) + key.bytes.size + sizeof *value + value->size;

    if (cost_bytes > l1->limit_bytes / LEAST_SLOTS)
        return;

    struct slot *slot = allocate(sizeof *slot + key.bytes.size);
    slot->value = cached_retain(value);
    slot->cost_bytes = cost_bytes;
    memcpy(slot->key, key.bytes.data, key.bytes.size);

    pthread_mutex_lock(&l1->lock);
    struct slot *former = find_slot(l1, key);
    if (former)
        drop(l1, former);
    shrink_to(l1, l1->limit_bytes - cost_bytes);
    enqueue(l1, slot, key.bytes.size, key.hash);
    pthread_mutex_unlock(&l1->lock);
}
