/* The parts of the S3 client. The functions are the slots of bucket_type. */
#pragma once

#include "store/s3/aws_credentials.h"
#include "store/wire/wire.h"

struct s3 {
    struct wire wire; /* its endpoint includes the bucket */
    const char *region;
    struct aws_credentials sources;
    /* Not every look-alike has it. */
    atomic_bool lacks_batch_delete;
};

static inline struct s3 *s3_of(struct bucket *bucket)
{
    return (struct s3 *)bucket;
}

extern const struct wire_type s3_wire_type;

enum status s3_sign_url(struct bucket *bucket, const char *name, int64_t *lifetime_ms,
                        struct buffer *url, struct error *error);

enum status s3_put(struct bucket *bucket, const char *name, struct bucket_source source,
                   struct error *error);
enum status s3_get(struct bucket *bucket, struct bucket_range range, struct bucket_sink sink,
                   struct error *error);
enum status s3_stat(struct bucket *bucket, const char *name, int64_t timeout_ms, int64_t *size,
                    struct error *error);
enum status s3_list(struct bucket *bucket, const char *prefix, bucket_visitor *visit, void *context,
                    struct error *error);
enum status s3_remove(struct bucket *bucket, const char *const *names, size_t count,
                      struct error *error);

enum status s3_begin_upload(struct bucket *bucket, const char *name, int64_t size,
                            size_t piece_count, struct bucket_upload **upload, struct error *error);
enum status s3_put_piece(struct bucket_upload *upload, size_t index, struct bucket_source source,
                         struct error *error);
bool s3_can_copy(struct bucket *bucket, const struct extent *extents, size_t count);
enum status s3_copy_piece(struct bucket_upload *upload, size_t index, struct bucket_range range,
                          struct error *error);
enum status s3_finish_upload(struct bucket_upload *upload, struct cancellation cancellation,
                             struct error *error);
void s3_abort_upload(struct bucket_upload *upload);
enum status s3_abort_abandoned(struct bucket *bucket, const char *prefix, int64_t before_ms,
                               bucket_name_filter *is_ours, void *context, struct error *error);
