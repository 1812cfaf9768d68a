#include "base/tools.h"

#include "base/text.h"

const char *const tool_names[TOOL_COUNT + 1] = {
    [TOOL_ACTIONS] = "actions", [TOOL_TURBO] = "turbo", [TOOL_NX] = "nx",
    [TOOL_GRADLE] = "gradle",   [TOOL_BAZEL] = "bazel", [TOOL_CCACHE] = "ccache",
    [TOOL_HTTP] = "http",
};

/* Stored, so none ever changes. */
static const char *const versions[TOOL_COUNT] = {
    [TOOL_TURBO] = TOOL_VERSION_PREFIX "turbo",   [TOOL_NX] = TOOL_VERSION_PREFIX "nx",
    [TOOL_GRADLE] = TOOL_VERSION_PREFIX "gradle", [TOOL_BAZEL] = TOOL_VERSION_PREFIX "bazel",
    [TOOL_CCACHE] = TOOL_VERSION_PREFIX "ccache", [TOOL_HTTP] = TOOL_VERSION_PREFIX "http",
};

const char *tool_version(enum tool build_tool, const char *key)
{
    REQUIRE(build_tool >= FIRST_BUILD_TOOL && build_tool < TOOL_COUNT);
    bool is_blob = build_tool == TOOL_BAZEL && text_after(key, BAZEL_BLOB_PREFIX);
    return is_blob ? BAZEL_BLOB_VERSION : versions[build_tool];
}

bool is_tool_version(const char *version)
{
    return text_after(version, TOOL_VERSION_PREFIX) != NULL;
}

bool is_bazel_blob_version(const char *version)
{
    return strcmp(version, BAZEL_BLOB_VERSION) == 0;
}

enum tool tool_of_version(const char *version)
{
    for (enum tool tool = FIRST_BUILD_TOOL; tool < TOOL_COUNT; tool++)
        if (text_after(version, versions[tool]))
            return tool;
    return TOOL_ACTIONS;
}
