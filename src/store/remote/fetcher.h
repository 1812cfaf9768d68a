/* Fills the local tier's copies from the bucket, a chunk to a request.
 *
 * 1. A chunk has at most one fetch under way, which all its readers share.
 * 2. A chunk fills from its start, and a fetch that follows a failed one carries on from there.
 * 3. Reading ahead uses only idle threads, so it keeps no waiting reader in a long queue. */
#pragma once

#include "store/remote/state.h"

struct fetcher *fetcher_open(const struct remote *remote);
/* Cuts short the fetches that are under way. No reader may be waiting. */
void fetcher_close(struct fetcher *fetcher);

/* Both take a position in a pinned copy. */

/* Starts to fetch its chunk, if need be. False if there is no idle thread for that. */
bool fetcher_prefetch(struct fetcher *fetcher, struct copy *copy, int64_t position);
/* Waits for the byte there, and tells how many in a row are ready. */
MUST_CHECK enum status fetcher_await(struct fetcher *fetcher, struct copy *copy, int64_t position,
                                     int64_t *ready_bytes, struct error *error);
