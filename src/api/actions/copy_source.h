/* Put Block From URL, with which a client builds a payload out of pieces of earlier ones. The
 * source must be a download URL that we signed. It is read from the store, and never fetched. */
#pragma once

#include "api/actions/calls.h"

#define COPY_SOURCE_HEADER "x-ms-copy-source"

/* The parts of a download URL that its signature covers. What it lacks is NULL. */
struct copy_source {
    const char *location;
    const char *expires;
    const char *signature;
};

/* False if the URL is not shaped like ours. Cuts it up in place. */
MUST_CHECK bool copy_source_parse(char *url, struct copy_source *source);

/* Writes and commits the block, from the source that the request's headers name. */
MUST_CHECK enum status copy_block(struct request *request, struct block_call call,
                                  struct error *error);
