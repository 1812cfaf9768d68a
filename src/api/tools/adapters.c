#include "api/tools/adapters.h"

/* Turborepo also posts batches of hashes to ask about. It sends HEADs when that is not found. */
static bool answer_turbo(struct request *request, const char *path)
{
    if (strcmp(path, "status") != 0 && strcmp(path, "events") != 0)
        return false;
    buffer_append_text(&request->reply, "{\"status\":\"enabled\"}");
    reply_with(request, HTTP_OK, JSON_TYPE);
    return true;
}

const struct adapter adapters[TOOL_COUNT] = {
    /* It prints a warning for each put that is refused. */
    [TOOL_TURBO] = {"v8/artifacts/",
                    HTTP_OK,
                    HTTP_OK,
                    {"x-artifact-duration", "x-artifact-tag", "x-artifact-sha",
                     "x-artifact-dirty-hash"},
                    answer_turbo},
    /* It fails the build on any status but these and 200. */
    [TOOL_NX] = {"v1/cache/", .duplicate_code = HTTP_CONFLICT, .unkept_code = HTTP_FORBIDDEN},
    /* After one refusal it stops reading from the cache too. */
    [TOOL_GRADLE] = {"", .duplicate_code = HTTP_OK, .unkept_code = HTTP_OK},
    /* It warns of a refusal, and sends the body again after a 5xx. */
    [TOOL_BAZEL] = {"", .duplicate_code = HTTP_OK, .unkept_code = HTTP_OK},
    /* It counts a refusal as an error of the server. */
    [TOOL_CCACHE] = {"", .duplicate_code = HTTP_OK, .unkept_code = HTTP_OK},
    /* A script should learn that its upload was not kept, and vcpkg only warns. */
    [TOOL_HTTP] = {.key_prefix = ""},
};
