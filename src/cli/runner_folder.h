/* Connects a stock runner to the server, in the parts of its folder that self-update leaves alone:
 * the .env file, and a folder of ours. A failure leaves a runner that behaves as it did. */
#pragma once

#include "base/status.h"

#include <stdbool.h>

struct runner_change {
    bool changed;
    bool without_hook; /* the runner could not have started a hook at this path */
};

/* `folder` is absolute, and `url` has its final slash. */
MUST_CHECK enum status runner_folder_connect(const char *folder, const char *url,
                                             struct runner_change *change, struct error *error);
MUST_CHECK enum status runner_folder_disconnect(const char *folder, struct runner_change *change,
                                                struct error *error);
