/* The options that choose entries, in `list`, `delete` and `copy`. */
#pragma once

#include "cli/management_client.h"

// clang-format off
#define FILTER_OPTIONS \
    {"key", OPTION_TEXT, "key"}, \
    {"prefix", OPTION_TEXT, "prefix"}, \
    {"repository", OPTION_TEXT, "repository"}, \
    {"ref", OPTION_TEXT, "scope"}, \
    {"branch", OPTION_BRANCH, "scope"}, \
    {"run", OPTION_TEXT, "run"}, \
    {"version", OPTION_TEXT, "version"}, \
    {"tool", OPTION_TEXT, "tool"}, \
    {"older-than", OPTION_AGE, "createdBefore"}, \
    {"newer-than", OPTION_AGE, "createdAfter"}, \
    {"unused-for", OPTION_AGE, "usedBefore"}, \
    {"json", OPTION_JSON, NULL}
// clang-format on
