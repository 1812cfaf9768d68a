/* Reads a page of a listing in XML. S3's two and Azure's have one shape: items of a name, a time
 * and one more member, and a token for the next page. */
#pragma once

#include "store/wire/replies.h"

/* The names of the elements. `item` and `token` are below the root, and the others below `item`. */
struct listing_layout {
    const char *root;
    const char *item;
    const char *name;
    const char *time;
    const char *detail; /* an object's size, or an upload's id */
    const char *token;
    bool ends_without_token; /* otherwise IsTruncated says whether it goes on */
    bool (*parse_time)(const char *text, int64_t *milliseconds);
};

/* As a page_reader. */
MUST_CHECK enum status xml_read_objects(const struct listing_layout *layout, struct bytes body,
                                        bucket_visitor *visit, void *context, struct page *page,
                                        struct error *error);

struct unfinished_upload {
    const char *name;
    const char *id;
    int64_t began_ms;
};

/* Any status but STATUS_OK ends the reading, and is its result. */
typedef enum status upload_visitor(void *context, const struct unfinished_upload *upload,
                                   struct error *error);

MUST_CHECK enum status xml_read_uploads(const struct listing_layout *layout, struct bytes body,
                                        upload_visitor *visit, void *context, struct page *page,
                                        struct error *error);
