/* A repository's overhead: bytes of its jobs that take space and are in no entry. They are its
 * Uploads, the blocks on their way to those, and payloads that are held for BuildKit. */
#pragma once

#include "base/limits.h"
#include "base/payload.h"
#include "catalog/catalog.h"

/* A block that is still arriving. It counts until it is recorded or ended, or its Upload goes. */
struct arrival {
    struct location_id upload;
    int64_t writer; /* random, and never 0 */
    const char *repository;
    int64_t bytes;
    bool is_payload; /* it is the whole payload, and `bytes` is its final size */
};

/* May be repeated as the block grows. STATUS_TOO_LARGE if the repository's Uploads and arrivals
 * would then pass `most_bytes`, unless that is 0. One other arrival of the same Upload is left out,
 * since this may be the retry of a block that stalled, or whose replica died. */
MUST_CHECK enum status catalog_note_arrival(struct catalog *catalog, const struct arrival *arrival,
                                            int64_t most_bytes, struct error *error);
MUST_CHECK enum status catalog_end_arrival(struct catalog *catalog, const struct arrival *arrival,
                                           struct error *error);

struct overhead {
    char repository[REPOSITORY_MAX_BYTES + 1];
    int64_t bytes;
    int64_t declared_bytes; /* the part of them that is whole payloads of a known size */
    struct location_id largest_upload;
    int64_t largest_upload_bytes; /* 0 if it has none */
};

/* Of the repository that has the most. Zeroed if none has any. */
MUST_CHECK enum status catalog_largest_overhead(struct catalog *catalog, struct overhead *overhead,
                                                struct error *error);

/* Payloads whose hold has longer to run than an ordinary one. */
struct long_holds {
    const char *repository;

    int64_t repository_bytes;
    int64_t bytes;
    int64_t repository_count;
};

MUST_CHECK enum status catalog_total_long_holds(struct catalog *catalog, struct long_holds *holds,
                                                struct error *error);
