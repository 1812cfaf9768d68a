/* The plain object operations that S3, GCS and Azure share. Everything above the wire (the prefix,
 * spooling, parallel transfers, the local tier) is written once, over this table.
 *
 * 1. Names are whole object names, prefix included. An object appears whole or not at all, and a
 *    name is only ever written with the same bytes (the marker aside), so any call may be repeated.
 * 2. Retries, back-off, resuming a broken read and the checksum of a write live below this table.
 * 3. STATUS_ABSENT means that the bucket exists and the object does not. All doubt, a missing
 *    bucket included, is STATUS_UNAVAILABLE, with a message that names the right, bucket or region.
 *
 * Every call blocks, and is safe from any thread. */
#pragma once

#include "base/buffer.h"
#include "base/runtime.h"
#include "store/store.h"

enum {
    BUCKET_NAME_BYTES = 1024,
    BUCKET_MAX_PIECES = 10000,
    /* For each client's pool. Transfers use at most half, so no check queues behind them. */
    BUCKET_CONNECTIONS = 192,
};

/* Bytes to send, which can be read again for a retry. `read` is as http_exchange.read_body. */
struct bucket_source {
    int64_t size; /* may be 0 */
    int64_t (*read)(void *context, int64_t position, void *data, size_t capacity);
    void *context;
};

/* Is given each byte once, in order, across retries. False ends the call at once, with no retry. */
struct bucket_sink {
    bool (*write)(void *context, struct bytes piece);
    void *context;
};

/* A run of bytes, at least 1, in an object that must be `object_size` long. */
struct bucket_range {
    const char *name;
    int64_t object_size;
    int64_t offset;
    int64_t length;
};

struct bucket_object {
    const char *name;
    int64_t size;
    int64_t modified_ms;
};

/* Returns false to end the listing, which then succeeds. It may call the bucket. */
typedef bool bucket_visitor(void *context, const struct bucket_object *object);
typedef bool bucket_name_filter(void *context, const char *name);

struct bucket;
/* One object being made of pieces, numbered from 0. Different pieces may be sent at once. Any
 * temporary object that it needs is named as parse_own_name expects. */
struct bucket_upload;

struct bucket_type {
    const char *name;

    enum status (*put)(struct bucket *bucket, const char *name, struct bucket_source source,
                       struct error *error);
    /* STATUS_ABSENT also if the object has another size, and then the sink is given nothing.
     * STATUS_DAMAGED if `stat` gives the right size, but reading keeps stopping at one byte. */
    enum status (*get)(struct bucket *bucket, struct bucket_range range, struct bucket_sink sink,
                       struct error *error);
    /* Gives up, retries included, after `timeout_ms`. */
    enum status (*stat)(struct bucket *bucket, const char *name, int64_t timeout_ms, int64_t *size,
                        struct error *error);
    /* Every object whose name starts with `prefix`, in name order, a page in memory at a time. */
    enum status (*list)(struct bucket *bucket, const char *prefix, bucket_visitor *visit,
                        void *context, struct error *error);
    /* Any number of names. Removing what is not there succeeds. */
    enum status (*remove)(struct bucket *bucket, const char *const *names, size_t count,
                          struct error *error);

    /* `piece_count` is from 1 to BUCKET_MAX_PIECES, and the pieces add up to `size`. */
    enum status (*begin_upload)(struct bucket *bucket, const char *name, int64_t size,
                                size_t piece_count, struct bucket_upload **upload,
                                struct error *error);
    /* All pieces but the last have one size, of 5 MiB or more; the last is no larger. */
    enum status (*put_piece)(struct bucket_upload *upload, size_t index,
                             struct bucket_source source, struct error *error);
    /* Whether copy_piece can make these extents, 1 to BUCKET_MAX_PIECES, the pieces of one upload.
     */
    bool (*can_copy)(struct bucket *bucket, const struct extent *extents, size_t count);
    /* Makes a piece of bytes already in the bucket, which it never removes. */
    enum status (*copy_piece)(struct bucket_upload *upload, size_t index, struct bucket_range range,
                              struct error *error);
    /* Checks the cancellation between steps and just before the last.
     * Finish and abort both free the upload; an abort or a failed finish cleans up. */
    enum status (*finish_upload)(struct bucket_upload *upload, struct cancellation cancellation,
                                 struct error *error);
    void (*abort_upload)(struct bucket_upload *upload);

    /* Aborts the unfinished uploads under `prefix` that began before `before_ms` and whose name
     * `is_ours`. NULL if they are plain objects, which `list` finds, or end by themselves. */
    enum status (*abort_abandoned)(struct bucket *bucket, const char *prefix, int64_t before_ms,
                                   bucket_name_filter *is_ours, void *context, struct error *error);

    /* As store_sign_url. */
    enum status (*sign_url)(struct bucket *bucket, const char *name, int64_t *lifetime_ms,
                            struct buffer *url, struct error *error);
    /* Logs a warning for each thing that works, but costs money unseen. May be NULL. */
    void (*advise)(struct bucket *bucket, const char *prefix);
    void (*close)(struct bucket *bucket);
};

/* Each client's own structure starts with this. */
struct bucket {
    const struct bucket_type *type;
};

/* STATUS_ABSENT if the object is known to be missing, or to have another size. */
MUST_CHECK enum status bucket_check(struct bucket *bucket, const char *name, int64_t size,
                                    int64_t timeout_ms, struct error *error);

/* Borrows `contents`. */
struct bucket_source bucket_source_of(struct bytes *contents);

/* These check the settings and send nothing to the bucket: the caller probes it. */
MUST_CHECK enum status s3_open(const struct runtime *runtime, struct bucket **bucket,
                               struct error *error);
MUST_CHECK enum status gcs_open(const struct runtime *runtime, struct bucket **bucket,
                                struct error *error);
MUST_CHECK enum status azure_open(const struct runtime *runtime, struct bucket **bucket,
                                  struct error *error);
/* Opens the one that STORAGE_DRIVER names. */
MUST_CHECK enum status bucket_open(const struct runtime *runtime, struct bucket **bucket,
                                   struct error *error);
