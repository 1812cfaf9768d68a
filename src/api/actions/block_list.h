/* The body of Azure's Put Block List. */
#pragma once

#include "http/arena.h"

struct listed_blocks {
    const char **names; /* opaque, and in the payload's order */
    size_t count;
};

/* The list lives in the arena. STATUS_TOO_LARGE for too many blocks, or too long a name. */
MUST_CHECK enum status block_list_parse(struct bytes document, struct arena *arena,
                                        struct listed_blocks *list, struct error *error);
