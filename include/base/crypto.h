/* The primitives that several layers need, cheap enough for every request. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

struct digest {
    uint8_t bytes[32];
};

struct digest sha256(struct bytes message);
/* Each field is framed by its length, so different lists never hash the same input. */
struct digest sha256_of_fields(const struct bytes *fields, size_t count);

/* For a message that comes in pieces. Closing accepts NULL. */
struct sha256_stream *sha256_open(void);
void sha256_add(struct sha256_stream *stream, struct bytes piece);
struct digest sha256_finish(struct sha256_stream *stream);
void sha256_close(struct sha256_stream *stream);

struct digest hmac_sha256(struct bytes key, struct bytes message);

/* Takes the same time wherever the two differ. */
bool secrets_equal(struct bytes one, struct bytes other);

void random_fill(void *data, size_t size);
/* From 0 to bound - 1. */
uint64_t random_below(uint64_t bound);
