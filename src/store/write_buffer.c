#include "store/write_buffer.h"

#include "base/limits.h"
#include "base/memory.h"
#include "store/disk.h"

enum {
    WRITE_BYTES = 256 * KIB
};

struct write_buffer {
    int descriptor;
    int64_t position;
    size_t size;
    char bytes[WRITE_BYTES];
};

struct write_buffer *write_buffer_open(int descriptor, int64_t position)
{
    struct write_buffer *write_buffer =
        reallocate(NULL, 1, sizeof *write_buffer); /* too large to zero */
    write_buffer->descriptor = descriptor;
    write_buffer->position = position;
    write_buffer->size = 0;
    return write_buffer;
}

int64_t write_buffer_position(const struct write_buffer *write_buffer)
{
    return write_buffer->position;
}

bool write_buffer_flush(struct write_buffer *write_buffer)
{
    struct bytes gathered = {write_buffer->bytes, write_buffer->size};
    write_buffer->size = 0;
    if (!disk_write(write_buffer->descriptor, gathered, write_buffer->position))
        return false;
    write_buffer->position += (int64_t)gathered.size;
    return true;
}

bool write_buffer_append(struct write_buffer *write_buffer, struct bytes piece)
{
    for (size_t taken = 0; taken < piece.size;) {
        size_t room =
            WRITE_BYTES - (size_t)write_buffer->position % WRITE_BYTES - write_buffer->size;
        size_t size = piece.size - taken < room ? piece.size - taken : room;
        memcpy(write_buffer->bytes + write_buffer->size, (const char *)piece.data + taken, size);
        write_buffer->size += size;
        taken += size;
        if (size == room && !write_buffer_flush(write_buffer))
            return false;
    }
    return true;
}
