/* The store over a bucket, which hides the bucket's latency behind the local disk.
 *
 *   writer -> spool -> backlog -> bucket -> fetcher -> local tier -> reader
 *                         `----------------------------^
 *
 * The bucket is the truth: a check always asks it, and a Part is confirmed only once it is there.
 * Every byte passes through a file, so memory does not depend on the size of a payload. */
#pragma once

#include "store/bucket.h"
#include "store/names.h"
#include "store/thread_pool.h"
#include "store/tier/tier.h"

/* Takes the bucket over, whatever the result, and proves that it works. */
MUST_CHECK enum status remote_open(const struct runtime *runtime, struct bucket *bucket,
                                   struct store **store, struct error *error);

/* The rest is shared by this store's own files. */

enum {
    PREFIX_MAX_BYTES = 512,
    /* Three thread pools make transfers: for Parts, for pieces and for chunks. */
    REMOTE_POOL_THREADS = BUCKET_CONNECTIONS / 2 / 3,
};

struct remote {
    struct store store;
    struct bucket *bucket;
    char prefix[PREFIX_MAX_BYTES + 1];
    struct tier *tier;
    struct fetcher *fetcher;
    struct thread_pool *piece_threads;
    struct spool *spool;
    struct backlog *backlog;
    struct checks *checks;
};

/* With the prefix. */
struct remote_name {
    char text[BUCKET_NAME_BYTES];
};

struct remote_name remote_name(const struct remote *remote, const char *name);
struct remote_name remote_object_name(const struct remote *remote, const struct object_key *key);

/* reader.c */
struct store_reader *remote_reader_open(const struct remote *remote, const struct payload *payload,
                                        int64_t offset, int64_t length);
enum status remote_read(struct store *store, const struct payload *payload, int64_t offset,
                        int64_t length, struct store_reader **reader, struct error *error);

/* join.c */
enum status remote_join(struct store *store, const struct payload *payload,
                        struct cancellation cancellation, struct error *error);

/* checks.c */
struct checks *checks_open(void);
void checks_close(struct checks *checks);
enum status remote_check(struct store *store, struct location_id location, struct object object,
                         struct error *error);

/* confirm.c */
enum status remote_confirm(struct store *store, const struct payload *payload, struct error *error);

/* folders.c */
MUST_CHECK enum status remote_list_location(const struct remote *remote,
                                            struct location_id location, bucket_visitor *visit,
                                            void *context, struct error *error);
/* False for anything but a Part or a merged object. */
bool remote_parse_object(const struct remote *remote, const struct bucket_object *listed,
                         struct object_key *key);
enum status remote_remove_part(struct store *store, struct location_id location, int64_t part,
                               struct error *error);
enum status remote_remove(struct store *store, struct location_id location,
                          const struct object *kept, struct error *error);
enum status remote_walk(struct store *store, store_visitor *visit, void *context,
                        struct error *error);

/* marker.c */
enum status remote_probe(const struct remote *remote, struct error *error);
enum status remote_read_marker(struct store *store, struct buffer *marker, struct error *error);
enum status remote_write_marker(struct store *store, struct bytes marker, struct error *error);
