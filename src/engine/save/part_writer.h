/* Storing one block's bytes with their checksums, and recording the block. The bytes go to the
 * first of these that will take them: the database, the Upload's shared Part, a new Part. */
#pragma once

#include "catalog/uploads.h"
#include "engine/save/shared_parts.h"

struct part_writer {
    struct engine *engine;
    struct new_block *block; /* the writer sets where its bytes are, and their checksums */
    struct range_request request;
    bool may_be_small;
    bool may_share;

    struct buffer gathered; /* while it may be small */
    struct store_writer *stored;
    struct part_range *range;
    struct checksummer *summer;
    int64_t kept_bytes;       /* of its range: those that a row may name */
    int64_t next_space_check; /* as a size of the block */
};

int64_t new_part_name(void);

struct part_writer part_writer_for(struct engine *engine, struct new_block *block,
                                   const struct block_target *target,
                                   const struct upload_progress *before);
/* The block's size must include the piece already. */
MUST_CHECK enum status part_writer_add(struct part_writer *writer, struct bytes piece,
                                       struct error *error);
MUST_CHECK enum status part_writer_commit(struct part_writer *writer, struct error *error);
/* Call it whether or not the block was committed. */
void part_writer_close(struct part_writer *writer);
