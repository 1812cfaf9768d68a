#include "store/write_buffer.h"

#include "base/limits.h"
#include "base/memory.h"
#include "store/disk.h"

enum {
    WRITE_BYTES = 256 * KIB
};

struct gatherer {
    int descriptor;
    int64_t position;
    size_t size;
    char bytes[WRITE_BYTES];
};

struct gatherer *gatherer_open(int descriptor, int64_t position)
{
    struct gatherer *gatherer = reallocate(NULL, 1, sizeof *gatherer); /* too large to zero */
    gatherer->descriptor = descriptor;
    gatherer->position = position;
    gatherer->size = 0;
    return gatherer;
}

int64_t gatherer_position(const struct gatherer *gatherer)
{
    return gatherer->position;
}

bool gatherer_flush(struct gatherer *gatherer)
{
    struct bytes gathered = {gatherer->bytes, gatherer->size};
    gatherer->size = 0;
    if (!disk_write(gatherer->descriptor, gathered, gatherer->position))
        return false;
    gatherer->position += (int64_t)gathered.size;
    return true;
}

bool gatherer_append(struct gatherer *gatherer, struct bytes piece)
{
    for (size_t taken = 0; taken < piece.size;) {
        size_t room = WRITE_BYTES - (size_t)gatherer->position % WRITE_BYTES - gatherer->size;
        size_t size = piece.size - taken < room ? piece.size - taken : room;
        memcpy(gatherer->bytes + gatherer->size, (const char *)piece.data + taken, size);
        gatherer->size += size;
        taken += size;
        if (size == room && !gatherer_flush(gatherer))
            return false;
    }
    return true;
}
