/* What all the files of the store over a bucket share: its state, and the names of its objects. */
#pragma once

#include "store/bucket.h"
#include "store/names.h"
#include "store/thread_pool.h"
#include "store/tier/tier.h"

enum {
    PREFIX_MAX_BYTES = 512,
    /* Transfers get half of the connections, split among the pools for Parts, pieces and chunks. */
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

/* An object's name in the bucket, prefix included. */
struct remote_name {
    char text[BUCKET_NAME_BYTES];
};

struct remote_name remote_name(const struct remote *remote, const char *name);
struct remote_name remote_object_name(const struct remote *remote, const struct object_key *key);
/* False for anything but a Part or a merged object. */
bool remote_parse_object(const struct remote *remote, const struct bucket_object *listed,
                         struct object_key *key);
MUST_CHECK enum status remote_list_location(const struct remote *remote,
                                            struct location_id location, bucket_visitor *visit,
                                            void *context, struct error *error);
