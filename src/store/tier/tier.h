/* The local tier: copies of a bucket's objects on this host's disk. Objects never change, so no
 * copy is ever stale.
 *
 * 1. A copy of a whole object is kept, within the tier's capacity, until it is the least recently
 *    used. Where there is no room for one, a scratch copy holds a single chunk while it is pinned.
 * 2. A pinned copy keeps its file open and in place. No byte of a file is written twice.
 * 3. The capacity is at most half of what the volume could give the tier, and follows it.
 * 4. For a while after the disk has refused a write, new copies are scratch copies in memory, so a
 *    full volume fails no reader until that too runs out. */
#pragma once

#include "base/limits.h"
#include "store/tier/folder.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <uthash.h>

/* The unit in which objects are fetched. */
#define CHUNK_BYTES (4 * MIB)
#define WHOLE_OBJECT INT64_C(-1)

struct copy_key {
    struct location_id location;
    int64_t name;
    int64_t chunk; /* or WHOLE_OBJECT */
};

struct chunk {
    int64_t arrived_bytes;
    struct fetch *fetch; /* under way, or NULL */
};

struct copy {
    /* These stay as they are while the copy is pinned. */
    struct object_key of;
    int64_t start; /* in the object */
    int64_t length;
    struct local_file file;

    atomic_bool is_spoiled; /* the disk refused some of its bytes: pin another */
    atomic_bool is_complete;
    /* Until then, under the fetcher's lock. */
    struct chunk *chunks;
    int64_t missing_bytes;

    /* The tier's own. */
    struct copy_key key;
    size_t pins;
    bool is_listed;
    int64_t completed_ms;
    struct copy *prev, *next;
    struct copy *earlier_unsynced, *later_unsynced;
    UT_hash_handle hh;
};

struct tier;

MUST_CHECK enum status tier_open(const struct runtime *runtime, struct tier **tier,
                                 struct error *error);
/* No copy may be pinned. Spends a moment on syncing what it can. */
void tier_close(struct tier *tier);

/* A quarter of the volume's free space, as last measured: a bound for short-lived files. */
int64_t tier_spare_bytes(const struct tier *tier);
/* Whether there is room, and a descriptor, for a copy that nobody needs yet. */
bool tier_has_scratch_room(struct tier *tier);

/* Pins a copy that covers `offset` of the object, making an empty one if there is none. */
MUST_CHECK enum status tier_pin(struct tier *tier, const struct object_key *key, int64_t offset,
                                struct copy **copy, struct error *error);
/* Likewise, but always a new scratch copy, which no other reader finds. */
MUST_CHECK enum status tier_pin_private(struct tier *tier, const struct object_key *key,
                                        int64_t offset, struct copy **copy, struct error *error);
void tier_pin_again(struct tier *tier, struct copy *copy);
void tier_unpin(struct tier *tier, struct copy *copy);

/* Pins an empty copy that no reader finds until it is complete. NULL if there is no room. */
struct copy *tier_reserve(struct tier *tier, const struct object_key *key);
/* For a pinned copy whose last byte has been written. */
void tier_complete(struct tier *tier, struct copy *copy);
/* For a pinned copy that could not be written to. */
void tier_spoil(struct tier *tier, struct copy *copy, const struct error *cause);

/* A file outside the tier's capacity. With `to_keep` it can become a copy. */
MUST_CHECK enum status tier_create_file(struct tier *tier, bool to_keep, struct local_file *file,
                                        struct error *error);
/* Both take the file over. */
void tier_keep_file(struct tier *tier, const struct object_key *key, struct local_file file);
void tier_discard_file(struct tier *tier, struct local_file file);

/* Whether it has a complete copy. */
bool tier_holds(struct tier *tier, const struct object_key *key);
/* Those who have the copy pinned can still read it. */
void tier_forget(struct tier *tier, struct location_id location, int64_t name);
