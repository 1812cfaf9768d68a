/* The text of a runner's .env file. The runner reads it as literal NAME=value lines, quotes and
 * spaces included, and the last line for a name wins. So our settings go in a marked block at the
 * end, and no line of the owner's is ever changed. */
#pragma once

#include "base/buffer.h"

enum {
    RUNNER_ENVIRONMENT_MAX_BYTES = 1 << 20
};

struct runner_environment {
    bool exists; /* a missing file is not an empty one: disconnecting restores either */
    struct buffer text;
};

struct runner_connection {
    const char *url;
    const char *preload_path;
    const char *hook_path; /* NULL leaves the runner's hook as it is */
};

/* Takes our block out, if there is one, leaving the bytes from before it was added. */
MUST_CHECK enum status runner_environment_disconnect(struct runner_environment *environment,
                                                     struct error *error);

/* Adds our block, in place of any earlier one. It carries on the owner's NODE_OPTIONS and hook. */
MUST_CHECK enum status runner_environment_connect(struct runner_environment *environment,
                                                  const struct runner_connection *connection,
                                                  struct error *error);
