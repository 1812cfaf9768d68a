/* Makes one object in the bucket, a large one from several pieces at a time. */
#pragma once

#include "store/remote/remote.h"

#define PIECE_BYTES (16 * MIB)

/* Where the object's bytes come from: a payload in the store, or with NULL a local file. */
struct origin {
    const struct payload *payload;
    int descriptor;
    struct cancellation cancellation; /* to go on taking them */
};

/* Both leave nothing behind if they fail, and give STATUS_CONFLICT if consent is withdrawn. */

/* Sends the bytes from this host, by one request if they are no more than a piece. */
MUST_CHECK enum status multipart_send(const struct remote *remote, const struct object_key *key,
                                      struct origin origin, struct error *error);
/* Has the bucket copy each extent of the origin's payload. It must have said that it can. */
MUST_CHECK enum status multipart_copy(const struct remote *remote, const struct object_key *key,
                                      struct origin origin, struct error *error);
