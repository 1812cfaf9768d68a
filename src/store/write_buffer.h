/* Pieces come off the network small and uneven. Gathered into large aligned writes they get large
 * pages in the kernel's cache, which are much cheaper to write and to send. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

struct gatherer;

/* For writing to a file from `position` on. Release it with free(), which writes nothing. */
struct gatherer *gatherer_open(int descriptor, int64_t position);
/* Where the bytes that have been written end. */
int64_t gatherer_position(const struct gatherer *gatherer);

/* Both return false with errno set if a write fails. */
MUST_CHECK bool gatherer_append(struct gatherer *gatherer, struct bytes piece);
MUST_CHECK bool gatherer_flush(struct gatherer *gatherer);
