/* How the build tools' protocols differ. All get and put one whole payload by its path. */
#pragma once

#include "base/tools.h"
#include "http/request.h"

enum {
    ADAPTER_MAX_HEADERS = 4
};

struct adapter {
    const char *key_prefix; /* in the path, between the tool's base URL and the key */
    /* For a put that stores nothing. 0 is the status that HTTP has for the cause. */
    enum http_code duplicate_code;
    enum http_code unkept_code;
    const char *kept_headers[ADAPTER_MAX_HEADERS + 1]; /* of a put, and sent back with each hit */
    /* Answers a call that names no payload, or returns false. May be NULL. */
    bool (*answer_other)(struct request *request, const char *path);
};

extern const struct adapter adapters[TOOL_COUNT];
