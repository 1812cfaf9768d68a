/* Parts wait in local files from their first byte until the bucket has them, since a request to it
 * needs a length and may have to be repeated.
 *
 * When the spool is full a writer waits, which slows its client. Three rules keep that wait short:
 *
 * 1. The few oldest Parts never wait, or unfinished Parts could fill the spool and none could
 * leave.
 * 2. The first bytes of a Part never wait, so a small save passes large ones.
 * 3. A waiting writer drops a Part whose client has stalled. That Part's next call fails. */
#pragma once

#include "store/remote/state.h"

enum spool_state {
    SPOOL_RECEIVING,
    SPOOL_WAITING, /* for room */
    SPOOL_RECEIVED,
    SPOOL_DROPPED,
};

struct spooled_part {
    struct store_writer writer;
    struct object_key key; /* its size grows with the file */
    struct local_file file;
    struct write_buffer *write_buffer; /* until its commit */

    /* Under the spool's lock. */
    enum spool_state state;
    int64_t progressed_ms;
    struct spooled_part *prev, *next;
};

struct spool *spool_open(void);
void spool_close(struct spool *spool);

/* The caller gives the writer its commit function. */
MUST_CHECK enum status spool_create(struct store *store, struct location_id location, int64_t name,
                                    struct store_writer **writer, struct error *error);
/* Writes the last of the Part's bytes to its file. */
MUST_CHECK enum status spool_flush(struct spooled_part *part, struct error *error);
/* Frees the Part and its room. With `keep` its file passes to the local tier. */
void spool_release(struct spooled_part *part, bool keep);
