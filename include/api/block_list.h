/* The body of Azure's Put Block List. */
#pragma once

#include "http/arena.h"

struct block_list {
    const char **names; /* opaque, and in the payload's order */
    size_t count;
};

/* The list lives in the arena. STATUS_TOO_LARGE for too many blocks, or too long a name. */
MUST_CHECK enum status block_list_parse(struct bytes document, struct arena *arena,
                                        struct block_list *list, struct error *error);
