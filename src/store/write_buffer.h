/* Pieces come off the network small and uneven. Gathered into large aligned writes they get large
 * pages in the kernel's cache, which are much cheaper to write and to send. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

struct write_buffer;

/* For writing to a file from `position` on. Release it with free(), which writes nothing. */
struct write_buffer *write_buffer_open(int descriptor, int64_t position);
/* Where the bytes that have been written end. */
int64_t write_buffer_position(const struct write_buffer *write_buffer);

/* Both return false with errno set if a write fails. */
MUST_CHECK bool write_buffer_append(struct write_buffer *write_buffer, struct bytes piece);
MUST_CHECK bool write_buffer_flush(struct write_buffer *write_buffer);
