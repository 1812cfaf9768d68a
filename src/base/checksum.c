#include "base/checksum.h"

#include "base/memory.h"

#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
/* Redirects the calls below to versions that use the widest vectors the processor has. */
#include <xxh_x86dispatch.h>
#endif

struct checksummer {
    XXH3_state_t *chunk;
    struct checksum_run run;
};

static struct checksum as_stored(XXH64_hash_t hash)
{
    XXH64_canonical_t canonical;
    struct checksum sum;
    XXH64_canonicalFromHash(&canonical, hash);
    memcpy(sum.bytes, canonical.digest, sizeof sum.bytes);
    return sum;
}

struct checksum checksum_of(struct bytes chunk)
{
    return as_stored(XXH3_64bits(chunk.data, chunk.size));
}

struct checksum_stream *checksum_stream_open(void)
{
    XXH3_state_t *state = XXH3_createState();
    REQUIRE(state);
    XXH3_64bits_reset(state);
    return (struct checksum_stream *)state;
}

void checksum_stream_add(struct checksum_stream *stream, struct bytes piece)
{
    XXH3_64bits_update((XXH3_state_t *)stream, piece.data, piece.size);
}

struct checksum checksum_stream_sum(const struct checksum_stream *stream)
{
    return as_stored(XXH3_64bits_digest((const XXH3_state_t *)stream));
}

void checksum_stream_close(struct checksum_stream *stream)
{
    XXH3_freeState((XXH3_state_t *)stream);
}

struct bytes checksum_run_sums(const struct checksum_run *run)
{
    return (struct bytes){run->sums, howmany(run->size, CHECKSUM_CHUNK_BYTES) * sizeof *run->sums};
}

void chunks_of_run(struct run_view run, int64_t from, int64_t to, struct buffer *chunks)
{
    int64_t end = run.position + run.size;
    for (int64_t position = run.position; position < MIN(end, to);
         position += CHECKSUM_CHUNK_BYTES) {
        struct chunk_checksum chunk = {position, MIN(end - position, CHECKSUM_CHUNK_BYTES),
                                       *run.sums++};
        if (chunk_end(&chunk) > from)
            buffer_append(chunks, &chunk, sizeof chunk);
    }
}

struct checksummer *checksummer_open(int64_t position)
{
    struct checksummer *summer = allocate(sizeof *summer);
    summer->chunk = XXH3_createState();
    REQUIRE(summer->chunk);
    summer->run.position = position;
    return summer;
}

void checksummer_close(struct checksummer *summer)
{
    if (summer)
        XXH3_freeState(summer->chunk);
    free(summer);
}

struct bytes checksummer_add(struct checksummer *summer, struct bytes piece)
{
    struct checksum_run *run = &summer->run;
    while (piece.size > 0 && run->size < CHECKSUM_RUN_BYTES) {
        size_t filled = run->size % CHECKSUM_CHUNK_BYTES;
        size_t taken = MIN(piece.size, CHECKSUM_CHUNK_BYTES - filled);
        if (filled == 0)
            XXH3_64bits_reset(summer->chunk);
        XXH3_64bits_update(summer->chunk, piece.data, taken);
        run->sums[run->size / CHECKSUM_CHUNK_BYTES] = as_stored(XXH3_64bits_digest(summer->chunk));
        run->size += (int64_t)taken;
        piece = (struct bytes){(const char *)piece.data + taken, piece.size - taken};
    }
    return piece;
}

const struct checksum_run *checksummer_run(const struct checksummer *summer)
{
    return &summer->run;
}

void checksummer_next_run(struct checksummer *summer)
{
    summer->run.position += summer->run.size;
    summer->run.size = 0;
}
