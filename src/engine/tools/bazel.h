/* Bazel trusts an action result, and may fetch the blobs that it names hours later. */
#pragma once

#include "base/job.h"
#include "engine/download.h"

/* Reads the result, and records an access to each of its blobs, which holds them even if they are
 * evicted. STATUS_ABSENT if one is missing, or if the result cannot be understood. */
MUST_CHECK enum status bazel_keep_blobs(struct engine *engine, const struct job *job,
                                        struct download *result, struct error *error);
