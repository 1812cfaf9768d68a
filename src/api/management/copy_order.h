/* Reads the body of POST /copy. Its items are entries as the source lists them. */
#pragma once

#include "engine/copy.h"
#include "http/arena.h"

/* Sets the source and the entries, which last as long as the arena. */
MUST_CHECK enum status copy_order_read(struct bytes body, struct arena *arena, struct copy *copy,
                                       struct error *error);
