/* The three calls of CacheService, in both of their encodings. */
#pragma once

#include "http/arena.h"

#include <stdint.h>

enum twirp_method {
    TWIRP_CREATE,
    TWIRP_FINALIZE,
    TWIRP_LOOKUP,
};

enum twirp_encoding {
    TWIRP_JSON,
    TWIRP_PROTOBUF,
};

/* What the sender left out is empty or 0. All text is UTF-8. */
struct twirp_call {
    const char **keys; /* the key, then the restore keys */
    size_t key_count;
    const char *version;
    int64_t size;
};

struct twirp_answer {
    bool ok;
    const char *url;  /* or NULL */
    const char *text; /* or NULL: a lookup's matched key, or why a create is not ok */
    int64_t entry;    /* for a finalize */
};

/* The call lives in the arena. */
MUST_CHECK enum status twirp_decode(enum twirp_method method, enum twirp_encoding encoding,
                                    struct bytes body, struct arena *arena, struct twirp_call *call,
                                    struct error *error);

void twirp_encode(enum twirp_method method, enum twirp_encoding encoding,
                  const struct twirp_answer *answer, struct buffer *body);
