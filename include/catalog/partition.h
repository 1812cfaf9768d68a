/* A partition holds the entries of one repository, scope and version. It is named by a digest,
 * which keeps the indexes that lookups search small. In the tables its column is `shelf`. */
#pragma once

#include "base/buffer.h"
#include "base/limits.h"

struct partition {
    uint8_t bytes[16];
};

struct partition partition_of(const char *repository, const char *scope, const char *version);

/* Appends the least byte string above all keys that start with `prefix`. */
void key_range_end(const char *prefix, struct buffer *end);
