/* The --url that users give to subcommands. */
#pragma once

#include "base/buffer.h"

enum {
    SERVER_URL_MAX_BYTES = 4096
};

/* Replaces `url` with `text` in the form that clients need: with a final slash. Warns on standard
 * error about a path, which v2 clients drop. A refusal calls the URL `name`. */
MUST_CHECK enum status server_url_parse(const char *name, const char *text, struct buffer *url,
                                        struct error *error);
/* The same for a URL that may have no path. It gets no final slash. */
MUST_CHECK enum status server_origin_parse(const char *name, const char *text, struct buffer *url,
                                           struct error *error);
