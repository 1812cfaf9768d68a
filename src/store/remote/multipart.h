/* Writes one object to the bucket. A small one takes one request. A large one goes as an upload of
 * several pieces, which are sent side by side. */
#pragma once

#include "store/remote/state.h"

#define PIECE_BYTES (16 * MIB)

struct object_write {
    struct object_key key;
    /* The bytes come from a payload in the store, or if that is NULL from a local file. */
    const struct payload *payload;
    int descriptor;
    struct cancellation cancellation;
};

/* Both leave nothing behind if they fail, and give STATUS_CONFLICT if they are cancelled. */

/* Sends the bytes from this host. */
MUST_CHECK enum status multipart_send(struct remote *remote, struct object_write write,
                                      struct error *error);
/* Has the bucket copy each extent of the payload. Its can_copy must have allowed that. */
MUST_CHECK enum status multipart_copy(struct remote *remote, struct object_write write,
                                      struct error *error);
