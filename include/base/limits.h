/* The stated limits. Past one, the reply is a quick error that names it. */
#pragma once

#include "base/clock.h"

#include <stdint.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define PAYLOAD_MAX_BYTES (100 * GIB)
#define DOWNLOAD_URL_LIFETIME_MS (6 * HOUR_MS)

enum {
    KEY_MAX_BYTES = 2048,
    VERSION_MAX_BYTES = 256,
    SCOPE_MAX_BYTES = 256,
    REPOSITORY_MAX_BYTES = 256,
    PROVENANCE_MAX_BYTES = 512,
    LOOKUP_MAX_KEYS = 32,
    JOB_MAX_SCOPES = 16,
    API_BODY_MAX_BYTES = 256 * KIB, /* holds the largest lookup, with its non-ASCII text escaped */
    HEADERS_MAX_BYTES = 32 * KIB,
    UPLOAD_MAX_BLOCKS = 100000,
    BLOCK_ID_MAX_BYTES = 128, /* as sent, in base64 */
    BLOCK_LIST_MAX_BYTES = 16 * MIB,
};
