/* Reads a payload into memory, and gives out no byte of a chunk before that chunk has matched its
 * checksum. Everything that leaves a store passes through here: downloads, Merges and copies.
 *
 * A local copy that does not match is dropped, and the bytes are read again from the bucket. If the
 * original does not match, or ends early, the result is STATUS_DAMAGED. */
#pragma once

#include "base/checksum.h"
#include "store/store.h"

struct payload_range {
    const struct payload *payload;
    int64_t offset;
    int64_t length;
};

enum read_mode {
    READ_NEAREST,  /* through the local tier, if the store has one */
    READ_ORIGINAL, /* past it, and leaving it as it is */
};

struct checked_reader;

/* The payload must outlive the reader. */
struct checked_reader *checked_reader_open(struct store *store, struct payload_range range,
                                           enum read_mode mode);
void checked_reader_close(struct checked_reader *reader);

/* Opens the first object, so that a caller can learn of missing bytes before it promises any. */
MUST_CHECK enum status checked_reader_start(struct checked_reader *reader, struct error *error);
/* Reads from 1 to `*size` bytes, and says how many. Room for CHECKSUM_CHUNK_BYTES saves a copy. Do
 * not call it past the end of the range, or after a failure. */
MUST_CHECK enum status checked_read(struct checked_reader *reader, char *data, size_t *size,
                                    struct error *error);
/* False if the bytes of the last read have no checksum yet, as those of earlier releases. */
bool checked_reader_had_checksum(const struct checked_reader *reader);
