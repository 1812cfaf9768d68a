/* The engine calls that several protocols make, with what each adds to the log. They fill in the
 * job and the client from the request, and give URLs that last as long as it does. */
#pragma once

#include "engine/lookup.h"
#include "engine/upload.h"
#include "http/request.h"

/* `*url` is NULL after a Cache Miss, which is STATUS_OK. */
MUST_CHECK enum status call_lookup(struct request *request, struct lookup lookup, struct hit *hit,
                                   const char **url, struct error *error);

/* `url` may be NULL, for a client that names the Upload by its number. */
MUST_CHECK enum status call_reserve(struct request *request, struct reservation reservation,
                                    struct location_id *upload, const char **url,
                                    struct error *error);

MUST_CHECK enum status call_finalize(struct request *request, struct finalization finalization,
                                     int64_t *entry, struct error *error);

/* For an opener: streams the body into a block, which counts only after call_commit_block. */
MUST_CHECK enum status call_begin_block(struct request *request, const struct block_target *target,
                                        struct error *error);
MUST_CHECK enum status call_commit_block(struct request *request, struct error *error);
