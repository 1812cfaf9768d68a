/* How the catalog and the stores name bytes. Names are numbers, so none can be a path. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* 128 random bits, given to an Upload and kept by the Storage Location that it becomes. */
struct location_id {
    uint8_t bytes[16];
};

static inline bool location_id_equal(struct location_id one, struct location_id other)
{
    return memcmp(one.bytes, other.bytes, sizeof one.bytes) == 0;
}

#define MERGED_OBJECT INT64_C(0)
/* The Part whose ranges hold many blocks. It may be longer than the size that names it. */
#define SHARED_PART INT64_MAX

/* Any other Part has a random name between those two, which is never used twice. */
struct object {
    int64_t name;
    int64_t size;
};

struct extent {
    struct object object;
    int64_t offset;
    int64_t length;
};

/* A payload: its extents in order, all in objects of one location. An empty payload has none;
 * no extent is empty. Borrows the extents. */
struct payload {
    struct location_id location;
    int64_t size;
    const struct extent *extents;
    size_t extent_count;
    const struct checksum_source *checksums; /* may be NULL */
};

/* A run of bytes in an open file. The reader owns the descriptor, until its next call. */
struct span {
    int descriptor;
    int64_t offset;
    int64_t length;
};

/* What the extents add up to, whatever `size` says. */
static inline int64_t payload_measure(const struct payload *payload)
{
    int64_t size = 0;
    for (size_t index = 0; index < payload->extent_count; index++)
        size += payload->extents[index].length;
    return size;
}
