/* Who may use the cache. A job that is not admitted, or that cannot be judged for now, still gets
 * past the guard, since the right answer depends on what it asks for. */
#pragma once

#include "base/job.h"
#include "http/request.h"

MUST_CHECK enum status guard_cache_call(struct request *request, struct error *error);

/* The job of a request that passed that guard. STATUS_DENIED if it is not
 * admitted, and STATUS_UNAVAILABLE if that cannot be told. */
MUST_CHECK enum status admitted_job(const struct request *request, const struct job **job,
                                    struct error *error);
