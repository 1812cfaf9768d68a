/* The script that connects a runner: conf/runner/connect.sh, with the files that it installs. */
#pragma once

#include "base/buffer.h"

/* `url` is where the script sends caches unless it is given another. It may be any text. */
void connect_script_append(struct buffer *script, const char *url);
