/* Lists the entries that `copy` is to take from another server, oldest first. */
#pragma once

#include "base/http_client.h"

#include <jansson.h>

/* The caller gives the first three, and zeroes the rest. */
struct copy_source {
    const char *url;
    const char *key;
    const char *filters; /* as the query of a management_client */

    struct http_client *client;
    bool is_foreign; /* it is github-actions-cache-server */
    int64_t total;

    /* One of ours is read a page at a time, as far as its newest entry at the start. */
    int64_t least_id;
    int64_t greatest_id;
    /* The other has to be read whole, newest first. */
    json_t *unread;
};

/* Close it whatever the result. */
MUST_CHECK enum status copy_source_open(struct copy_source *source, struct error *error);
void copy_source_close(struct copy_source *source);
/* Appends the next entries, as POST /copy takes them, or none at the end. */
MUST_CHECK enum status copy_source_next(struct copy_source *source, json_t *entries,
                                        struct error *error);

/* GETs a path of the source's management API. The caller releases the answer. */
MUST_CHECK enum status copy_source_get(const struct copy_source *source, const char *path,
                                       json_t **answer, struct error *error);
/* Appends the items of one page of its entries. `parameters` is in the form of the filters, and
 * `total` may be NULL. */
MUST_CHECK enum status copy_source_list(const struct copy_source *source, int page_size,
                                        const char *parameters, json_t *items, int64_t *total,
                                        struct error *error);
