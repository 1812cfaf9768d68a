/* The build tools whose remote cache we are. What they save are Cache Entries like any other, under
 * versions that clients of the Actions cache may not use, so no two kinds of client share a key. */
#pragma once

#include <stdbool.h>

enum tool {
    TOOL_ACTIONS, /* any client of the Actions cache */
    TOOL_TURBO,
    TOOL_NX,
    TOOL_GRADLE,
    TOOL_BAZEL,
    TOOL_CCACHE,
    TOOL_HTTP,
    TOOL_COUNT,
};

#define FIRST_BUILD_TOOL TOOL_TURBO

/* A build tool's version is this and then its name. */
#define TOOL_VERSION_PREFIX "tool:"

/* Bazel's keys are one of these and then a hash. */
#define BAZEL_RESULT_PREFIX "ac/"
#define BAZEL_BLOB_PREFIX "cas/"

/* Bazel's blobs are named by their SHA-256, so all of a repository's refs share them. They are in a
 * scope that no token can name. */
#define BAZEL_BLOB_VERSION TOOL_VERSION_PREFIX "bazel/cas"
#define SHARED_SCOPE ""

enum {
    /* Of the request headers that are kept with an entry, and sent back with it. */
    TOOL_HEADERS_MAX_BYTES = 1024
};

/* Ends with NULL. */
extern const char *const tool_names[TOOL_COUNT + 1];

const char *tool_version(enum tool build_tool, const char *key);
bool is_tool_version(const char *version);
bool is_bazel_blob_version(const char *version);
enum tool tool_of_version(const char *version);
