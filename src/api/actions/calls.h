/* The engine calls that several protocols make, with what each adds to the log. They fill in the
 * job and the client from the request, and give URLs that last as long as it does. A droppable save
 * that cannot be kept is STATUS_OK at each step: see dropped_saves.h. */
#pragma once

#include "api/actions/client_checksums.h"
#include "engine/lookup.h"
#include "engine/upload.h"
#include "http/request.h"

/* `*url` is NULL after a Cache Miss, which is STATUS_OK. */
MUST_CHECK enum status call_lookup(struct request *request, struct lookup lookup, struct hit *hit,
                                   const char **url, struct error *error);

/* The two ways in which a client names its Upload. */
struct reserved {
    int64_t cache_id; /* on v1 */
    const char *url;
};

MUST_CHECK enum status call_reserve(struct request *request, struct reservation reservation,
                                    struct reserved *reserved, struct error *error);

MUST_CHECK enum status call_finalize(struct request *request, struct finalization finalization,
                                     int64_t *entry, struct error *error);

struct block_call {
    struct block_target target;
    int64_t number; /* for BLOCK_RANGE, the Upload's, in place of its id */
    bool is_droppable;
    struct checksum_headers checksums;
};

/* For an opener: streams the body into a block, which counts only after call_commit_block. */
MUST_CHECK enum status call_begin_block(struct request *request, struct block_call call,
                                        struct error *error);
/* For a block whose bytes come from elsewhere than the body. */
MUST_CHECK enum status call_write_block(struct request *request, struct bytes piece,
                                        struct error *error);
MUST_CHECK enum status call_commit_block(struct request *request, struct error *error);
