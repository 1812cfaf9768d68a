/* The checksum that goes with each write. It is MD5, the one that every service verifies. */
#pragma once

#include "store/bucket.h"

#define DAMAGED_IN_TRANSIT "the bytes were damaged on their way to the bucket"

/* In base64. */
struct md5_text {
    char text[sizeof "1B2M2Y8AsgTpgAmY7PhCfg=="];
};

/* Reads the whole source. */
MUST_CHECK enum status md5_of_source(const struct bucket_source *source, struct md5_text *md5,
                                     struct error *error);
