/* Reads S3's two listings. Each visits what one reply holds, and turns the page. */
#pragma once

#include "store/wire/replies.h"

MUST_CHECK page_reader s3_read_objects;

struct unfinished_upload {
    const char *name;
    const char *id;
    int64_t began_ms;
};

/* Any status but STATUS_OK ends the reading, and is its result. */
typedef enum status upload_visitor(void *context, const struct unfinished_upload *upload,
                                   struct error *error);

MUST_CHECK enum status s3_read_uploads(struct bytes body, upload_visitor *visit, void *context,
                                       struct page *page, struct error *error);
