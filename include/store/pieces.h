/* Makes one object in the bucket, a large one from several pieces at a time. */
#pragma once

#include "store/remote.h"

#define PIECE_BYTES (16 * MIB)

/* Where a piece's bytes are: in a local file, or else in an object of the bucket. */
struct piece {
    struct span span;
    bool closes_file; /* once it has been sent */
    const struct extent *extent;
};

struct pieces;

/* For an object that is sent from files. */
static inline size_t piece_count_for(int64_t object_size)
{
    return (size_t)((object_size + PIECE_BYTES - 1) / PIECE_BYTES);
}

/* For a piece that is not given to pieces_add, which always takes it over. */
void piece_release(struct piece piece);

MUST_CHECK enum status pieces_begin(const struct remote *remote, const struct object_key *key,
                                    size_t count, struct pieces **pieces, struct error *error);
/* Starts the next piece, once few enough are under way. Fails if an earlier one has. */
MUST_CHECK enum status pieces_add(struct pieces *pieces, struct piece piece, struct error *error);
/* Waits for the pieces and frees them. Publishes the object if `status` is STATUS_OK and
 * `may_go_on` (unless NULL) agrees; else leaves nothing. Returns the first failure. */
MUST_CHECK enum status pieces_end(struct pieces *pieces, enum status status,
                                  store_permission *may_go_on, void *context, struct error *error);

/* Sends a whole file as the object, by one request if it is no larger than a piece. */
MUST_CHECK enum status send_file(const struct remote *remote, const struct object_key *key,
                                 int descriptor, struct error *error);
