/* Checksums of a payload's bytes: one XXH3 for each chunk, so that a range can be checked without
 * reading the rest. The sizes of a chunk and a run are part of the stored format. */
#pragma once

#include "base/buffer.h"
#include "base/limits.h"

#define CHECKSUM_CHUNK_BYTES (256 * KIB)
#define CHECKSUM_RUN_BYTES (128 * MIB)

/* Big-endian, as it is stored. */
struct checksum {
    uint8_t bytes[8];
};

struct checksum checksum_of(struct bytes chunk);

/* One checksum of bytes that come in pieces. */
struct checksum_stream *checksum_stream_open(void);
void checksum_stream_add(struct checksum_stream *stream, struct bytes piece);
struct checksum checksum_stream_sum(const struct checksum_stream *stream);
void checksum_stream_close(struct checksum_stream *stream);

static inline bool checksum_equal(struct checksum one, struct checksum other)
{
    return memcmp(one.bytes, other.bytes, sizeof one.bytes) == 0;
}

/* The checksums of consecutive chunks, of which only the last may be short. A block has one run,
 * or several if it is very large. */
struct checksum_run {
    int64_t position; /* of its first byte, in a Part or in a payload */
    int64_t size;
    struct checksum sums[CHECKSUM_RUN_BYTES / CHECKSUM_CHUNK_BYTES];
};

/* Those of the run's checksums that are in use. */
struct bytes checksum_run_sums(const struct checksum_run *run);

struct chunk_checksum {
    int64_t position;
    int64_t size;
    struct checksum sum;
};

static inline int64_t chunk_end(const struct chunk_checksum *chunk)
{
    return chunk->position + chunk->size;
}

/* A run whose checksums someone else owns. */
struct run_view {
    int64_t position;
    int64_t size;
    const struct checksum *sums;
};

/* Appends a chunk_checksum for each of the run's chunks that overlaps [from, to). */
void chunks_of_run(struct run_view run, int64_t from, int64_t to, struct buffer *chunks);

/* How much of a payload a reader asks about at a time. */
#define CHECKSUM_BATCH_BYTES (2 * GIB)

/* Where a payload's checksums are kept. It may be asked from any thread. */
struct checksum_source {
    /* Fills `chunks` with the chunk_checksums that overlap [from, to), in order. It may leave out
     * the later ones, but never the first. */
    enum status (*load)(const struct checksum_source *source, int64_t from, int64_t to,
                        struct buffer *chunks, struct error *error);
};

/* Makes a run of bytes that come in pieces of any size. */
struct checksummer;

struct checksummer *checksummer_open(int64_t position);
void checksummer_close(struct checksummer *summer);
/* Takes as much of the piece as the run has room for, and returns the rest. */
struct bytes checksummer_add(struct checksummer *summer, struct bytes piece);
/* The current run, which follows later calls. */
const struct checksum_run *checksummer_run(const struct checksummer *summer);
/* Starts a new run where this one ends. */
void checksummer_next_run(struct checksummer *summer);
