/* Where requests go, and the names and values that they carry. */
#pragma once

#include "base/buffer.h"

enum {
    PAIRS_MAX = 12
};

/* A query parameter or a header, not escaped. A list is an array of PAIRS_MAX that ends at the
 * first NULL name. A pair with a NULL value is left out. */
struct pair {
    const char *name;
    const char *value;
};

void pairs_add(struct pair pairs[PAIRS_MAX], const char *name, const char *value);
/* Returns how many were copied, in order of name. */
size_t pairs_sort(const struct pair pairs[PAIRS_MAX], struct pair sorted[PAIRS_MAX]);
/* In the canonical form of V4 signatures, so that what is sent is what was signed. */
void buffer_append_query(struct buffer *buffer, const struct pair query[PAIRS_MAX]);

struct endpoint {
    char scheme[8];
    char host[512];  /* as clients send it: in lower case, with the port unless it is the default */
    char path[1024]; /* escaped, with no final slash; may be empty */
};

/* `setting` names where the URL came from, for the message of a STATUS_INVALID. */
MUST_CHECK enum status endpoint_parse(const char *url, const char *setting,
                                      struct endpoint *endpoint, struct error *error);
/* Whether the host is `domain` or lies under it. */
bool endpoint_is_under(const struct endpoint *endpoint, const char *domain);

/* `path` is the whole escaped path. */
void buffer_append_url(struct buffer *url, const struct endpoint *endpoint, const char *path,
                       const struct pair query[PAIRS_MAX]);
