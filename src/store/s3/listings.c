#include "store/s3/listings.h"

#include "base/text.h"

enum status s3_read_objects(struct bytes body, bucket_visitor *visit, void *context,
                            struct page *page, struct error *error)
{
    static const struct listing_layout layout = {.root = "ListBucketResult",
                                                 .item = "Contents",
                                                 .name = "Key",
                                                 .time = "LastModified",
                                                 .detail = "Size",
                                                 .token = "NextContinuationToken",
                                                 .parse_time = time_parse};
    return xml_read_objects(&layout, body, visit, context, page, error);
}

enum status s3_read_uploads(struct bytes body, upload_visitor *visit, void *context,
                            struct page *page, struct error *error)
{
    static const struct listing_layout layout = {.root = "ListMultipartUploadsResult",
                                                 .item = "Upload",
                                                 .name = "Key",
                                                 .time = "Initiated",
                                                 .detail = "UploadId",
                                                 .token = "NextKeyMarker",
                                                 .parse_time = time_parse};
    return xml_read_uploads(&layout, body, visit, context, page, error);
}
