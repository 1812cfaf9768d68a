/* Letting an Upload's blocks share one Part, so that the payload needs no Merge.
 *
 * Each block gets a range of the Part, at the offset where it will probably lie in the payload. If
 * every guess is right, the Part is the payload. A wrong guess costs a Merge and nothing else,
 * since the order comes from the block list or the byte ranges alone.
 *
 * Only the process that created the Part writes to it, so it can keep the ranges apart in memory.
 * A block that gets no range, as on another replica or after a restart, is a Part of its own. */
#pragma once

#include "engine/state.h"
#include "engine/upload.h"

/* What a block's request says about its place in the payload. */
struct block_place {
    enum {
        PLACE_AT_OFFSET,
        PLACE_AT_INDEX, /* among blocks of one size, of which the last may be shorter */
        PLACE_AT_END,
    } kind;
    int64_t number; /* the offset or the index, else 0 */
};

struct block_place block_place_of(const struct block_target *target);

struct shared_parts *shared_parts_open(void);
void shared_parts_close(struct shared_parts *parts);

struct range_request {
    struct location_id upload;
    struct block_place place;
    int64_t size;         /* or SIZE_UNKNOWN */
    int64_t last_offset;  /* at which a payload could have a byte */
    bool may_create_part; /* no recorded block can name an earlier shared Part */
};

struct part_range;

/* Claims a range and starts writing it. STATUS_CONFLICT if the block cannot have one. */
MUST_CHECK enum status part_range_open(struct engine *engine, const struct range_request *request,
                                       struct part_range **range, struct store_writer **writer,
                                       struct error *error);
int64_t part_range_offset(const struct part_range *range);
/* Call it once the writer has ended. The first `kept_bytes` of the range are never written again.
 * The rest is free for another block, such as a retry. */
void part_range_close(struct engine *engine, struct part_range *range, int64_t kept_bytes);

/* For an Upload that takes no more blocks. */
void shared_part_forget(struct engine *engine, struct location_id upload);
