/* Turning blocks into a payload. Order comes from the block list or the byte ranges alone. */
#pragma once

#include "catalog/uploads.h"

/* Starts the stored name of a block that its client named, and of no other. */
#define CLIENT_BLOCK_PREFIX "="

struct block_list {
    const char *const *names;
    size_t count;
};

/* The context is a block_list. STATUS_INVALID for a name that no block has. */
MUST_CHECK block_assembler assemble_by_list;
/* Takes the blocks that have a position; where they overlap, the later write wins. STATUS_INVALID
 * for a gap. */
MUST_CHECK block_assembler assemble_by_position;
