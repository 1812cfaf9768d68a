/* Where payloads live. A store keeps bytes and holds no policy.
 *
 * 1. Committed bytes never change, and the merged object appears whole or not at all.
 * 2. STATUS_ABSENT means that the store answered, and the object is missing or has the wrong size.
 *    All doubt (a timeout, 403, 5xx, EMFILE, EIO, a missing bucket or root folder) is
 *    STATUS_UNAVAILABLE. A full volume is STATUS_NO_SPACE.
 * 3. Only names of our own making are listed or removed.
 *
 * Every call may block, and is safe from any thread; a writer or reader belongs to one at a time.
 * The wrappers count store errors.
 *
 * There are two stores. filesystem/ is one. remote/ is the other: it keeps local copies in tier/,
 * and reaches a bucket (bucket.h) through s3/, gcs/ or azure/, which share wire/. */
#pragma once

#include "base/buffer.h"
#include "base/payload.h"
#include "base/runtime.h"

/* What a walk finds of one location, leftovers of dead Merges included. */
struct stored_location {
    struct location_id id;
    int64_t object_count;
    int64_t bytes;
    int64_t newest_ms;
};

static inline void stored_location_add(struct stored_location *location, int64_t size,
                                       int64_t modified_ms)
{
    location->object_count++;
    location->bytes += size;
    if (modified_ms > location->newest_ms)
        location->newest_ms = modified_ms;
}

struct store_space {
    int64_t capacity_bytes; /* the Filesystem Capacity; 0 on a bucket */
    int64_t free_bytes;
    int64_t inodes; /* 0 if the filesystem has no fixed number */
    int64_t free_inodes;
};

/* Returns false to end the walk. It may call the store. */
typedef bool store_visitor(void *context, const struct stored_location *location);

/* Lets the caller stop a join. It is asked between steps, and last just before the merged object
 * appears. */
struct cancellation {
    bool (*is_cancelled)(void *context);
    void *context;
};

#define NEVER_CANCELLED ((struct cancellation){0})

MUST_CHECK static inline enum status cancellation_check(struct cancellation cancellation,
                                                        struct error *error)
{
    if (cancellation.is_cancelled && cancellation.is_cancelled(cancellation.context))
        return fail(error, STATUS_CONFLICT, "the Merge was cancelled");
    return STATUS_OK;
}

/* Where a block starts in a location's shared Part. */
struct shared_range {
    struct location_id location;
    int64_t offset;
    bool creates_part;
};

struct store;
struct store_writer;
struct store_reader;

struct store_type {
    const char *name;
    /* Checks are local calls, so a lookup can afford one for every Part. */
    bool checks_are_cheap;

    enum status (*create)(struct store *store, struct location_id location, int64_t part,
                          struct store_writer **writer, struct error *error);
    enum status (*read)(struct store *store, const struct payload *payload, int64_t offset,
                        int64_t length, struct store_reader **reader, struct error *error);
    enum status (*check)(struct store *store, struct location_id location, struct object object,
                         struct error *error);
    enum status (*join)(struct store *store, const struct payload *payload,
                        struct cancellation cancellation, struct error *error);
    enum status (*remove_part)(struct store *store, struct location_id location, int64_t part,
                               struct error *error);
    enum status (*remove)(struct store *store, struct location_id location,
                          const struct object *kept, struct error *error);
    enum status (*walk)(struct store *store, store_visitor *visit, void *context,
                        struct error *error);
    enum status (*read_marker)(struct store *store, struct buffer *marker, struct error *error);
    enum status (*write_marker)(struct store *store, struct bytes marker, struct error *error);
    void (*close)(struct store *store);

    /* These may be NULL. */
    enum status (*open_range)(struct store *store, struct shared_range range,
                              struct store_writer **writer, struct error *error);
    enum status (*trim_shared)(struct store *store, struct location_id location, int64_t size,
                               struct error *error);
    enum status (*free_shared)(struct store *store, struct location_id location,
                               struct extent unused, struct error *error);
    enum status (*read_original)(struct store *store, const struct payload *payload, int64_t offset,
                                 int64_t length, struct store_reader **reader, struct error *error);
    void (*drop_copies)(struct store *store, const struct payload *payload);
    enum status (*confirm)(struct store *store, const struct payload *payload, struct error *error);
    enum status (*sync)(struct store *store, struct error *error);
    enum status (*measure)(struct store *store, struct store_space *space, struct error *error);
    enum status (*sign_url)(struct store *store, struct location_id location, struct object object,
                            int64_t *lifetime_ms, struct buffer *url, struct error *error);
};

/* Each backend's own structures start with these. */
struct store {
    const struct store_type *type;
    const struct runtime *runtime;
};

struct store_writer {
    struct store *store;
    enum status (*append)(struct store_writer *writer, struct bytes piece, struct error *error);
    enum status (*commit)(struct store_writer *writer, struct error *error);
    void (*abort)(struct store_writer *writer);
};

struct store_reader {
    struct store *store;
    enum status (*next)(struct store_reader *reader, struct span *span, struct error *error);
    void (*close)(struct store_reader *reader);
};

/* Opens the store that the settings name, and proves that it works. With `sync_parts` a Part on a
 * filesystem is on disk when its commit returns; without, only after store_sync. */
MUST_CHECK enum status store_open(const struct runtime *runtime, bool sync_parts,
                                  struct store **store, struct error *error);
/* Finishes the writes that it has acknowledged. */
void store_close(struct store *store);

/* Starts a Part. Commit and abort both free the writer; an abort or a failed commit leaves nothing.
 * A commit may return while the Part is still on its way to a bucket. */
MUST_CHECK enum status store_create(struct store *store, struct location_id location, int64_t part,
                                    struct store_writer **writer, struct error *error);
MUST_CHECK enum status store_append(struct store_writer *writer, struct bytes piece,
                                    struct error *error);
MUST_CHECK enum status store_commit(struct store_writer *writer, struct error *error);
void store_abort(struct store_writer *writer);

/* Whether this store has the next three calls. */
bool store_can_share_parts(const struct store *store);
/* Starts a range of the shared Part. Of all who try to create that Part, on any replica, one does
 * and the others get STATUS_EXISTS. Only that one may open more ranges, and it keeps them apart.
 * STATUS_ABSENT if the Part has gone since. An abort or a failed commit leaves the Part. */
MUST_CHECK enum status store_open_range(struct store *store, struct shared_range range,
                                        struct store_writer **writer, struct error *error);
/* Cuts off whatever follows `size` bytes of the shared Part. With 0, removes it. */
MUST_CHECK enum status store_trim_shared(struct store *store, struct location_id location,
                                         int64_t size, struct error *error);
/* Gives the space of a finished range back, on any replica, if the filesystem has holes. */
MUST_CHECK enum status store_free_shared(struct store *store, struct location_id location,
                                         struct extent unused, struct error *error);

/* Waits until every committed Part of the payload has arrived, whichever replica took it.
 * STATUS_ABSENT if some are still missing at a deadline. */
MUST_CHECK enum status store_confirm(struct store *store, const struct payload *payload,
                                     struct error *error);

/* Reads `length` bytes (at least 1) from `offset`. The extents must outlive the reader. Each
 * store_next gives the next span, never an empty one; do not call it past the end. The bytes are
 * not checked: see checked_reader.h. */
MUST_CHECK enum status store_read(struct store *store, const struct payload *payload,
                                  int64_t offset, int64_t length, struct store_reader **reader,
                                  struct error *error);
MUST_CHECK enum status store_next(struct store_reader *reader, struct span *span,
                                  struct error *error);
void store_close_reader(struct store_reader *reader);
/* As store_read, but neither uses nor keeps a local copy. */
MUST_CHECK enum status store_read_original(struct store *store, const struct payload *payload,
                                           int64_t offset, int64_t length,
                                           struct store_reader **reader, struct error *error);
/* Drops the local copies of the payload's objects. False if this store keeps none. */
bool store_drop_copies(struct store *store, const struct payload *payload);

/* Is the object there, with that size? Concurrent callers may share a check that starts after they
 * arrived; no outcome is remembered. Gives up after 5 seconds. */
MUST_CHECK enum status store_check(struct store *store, struct location_id location,
                                   struct object object, struct error *error);

/* Writes the payload as its location's merged object, durably. STATUS_CONFLICT if cancelled. */
MUST_CHECK enum status store_join(struct store *store, const struct payload *payload,
                                  struct cancellation cancellation, struct error *error);

/* Removing what is not there succeeds. store_remove takes all of the location's objects but `kept`,
 * which may be NULL. */
MUST_CHECK enum status store_remove_part(struct store *store, struct location_id location,
                                         int64_t part, struct error *error);
MUST_CHECK enum status store_remove(struct store *store, struct location_id location,
                                    const struct object *kept, struct error *error);

/* Visits each location once, in bounded memory. */
MUST_CHECK enum status store_walk(struct store *store, store_visitor *visit, void *context,
                                  struct error *error);

/* The marker is one small object that ties the store to its database. Writing replaces it whole. */
MUST_CHECK enum status store_read_marker(struct store *store, struct buffer *marker,
                                         struct error *error);
MUST_CHECK enum status store_write_marker(struct store *store, struct bytes marker,
                                          struct error *error);

/* True if committed Parts survive a power cut only after store_sync. */
bool store_needs_sync(const struct store *store);
/* Makes every Part committed before the call durable. */
MUST_CHECK enum status store_sync(struct store *store, struct error *error);

MUST_CHECK enum status store_measure(struct store *store, struct store_space *space,
                                     struct error *error);

/* A URL at which a runner can GET the object from the bucket. Shortens `*lifetime_ms` to what the
 * credentials allow. STATUS_CONFLICT if this store or its credentials cannot sign. */
MUST_CHECK enum status store_sign_url(struct store *store, struct location_id location,
                                      struct object object, int64_t *lifetime_ms,
                                      struct buffer *url, struct error *error);
