/* BuildKit fails a build over errors that other clients shrug off, so it gets rules of its own. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* The version that all of BuildKit's entries have. */
#define BUILDKIT_VERSION "693bb7016429d80366022f036f84856888c9f13e00145f5f6f4dce303a38d6f2"

static inline bool is_buildkit_version(const char *version)
{
    return strcmp(version, BUILDKIT_VERSION) == 0;
}
