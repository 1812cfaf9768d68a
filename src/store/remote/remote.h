/* The store over a bucket. It hides the bucket's latency behind the local disk:
 *
 *   writer -> spool -> backlog -> bucket -> fetcher -> local tier -> reader
 *                         `----------------------------^
 *
 * The bucket is the truth: a check always asks it, and a Part is confirmed only once it is there.
 * Every byte passes through a file, so memory does not depend on the size of a payload.
 *
 * A file here calls only those in the rows below its own:
 *
 *   remote.c
 *   confirm.c  folders.c  join.c  reader.c  checks.c  marker.c
 *   backlog.c  fetcher.c
 *   spool.c  multipart.c
 *   state.c
 *
 * Locks are taken in this order, and any may be left out:
 *
 *   1. a transfer's memory lock (multipart.c), the only one held during a request to the bucket
 *   2. one of the backlog's, the fetcher's, the spool's and that of the checks, never two
 *   3. the local tier's, or a thread pool's
 *
 * Threads that send Parts or pieces may wait for a fetch, and a fetch waits for no other thread. */
#pragma once

#include "store/remote/state.h"

/* Takes the bucket over, whatever the result, and proves that it works. */
MUST_CHECK enum status remote_open(const struct runtime *runtime, struct bucket *bucket,
                                   struct store **store, struct error *error);

/* The rest is for remote.c, which makes a store_type of it. */

/* reader.c */
enum status remote_read(struct store *store, const struct payload *payload, int64_t offset,
                        int64_t length, struct store_reader **opened, struct error *error);
enum status remote_read_original(struct store *store, const struct payload *payload, int64_t offset,
                                 int64_t length, struct store_reader **opened, struct error *error);
void remote_drop_copies(struct store *store, const struct payload *payload);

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
