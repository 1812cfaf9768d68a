/* Reads S3's two listings. Each visits what one reply holds, and turns the page. */
#pragma once

#include "store/wire/xml_listing.h"

MUST_CHECK page_reader s3_read_objects;

MUST_CHECK enum status s3_read_uploads(struct bytes body, upload_visitor *visit, void *context,
                                       struct page *page, struct error *error);
