/* The parts of the client of Google Cloud Storage's JSON API. The functions are the slots of
 * bucket_type. */
#pragma once

#include "store/gcs/identity.h"
#include "store/wire/wire.h"

enum gcs_route {
    GCS_OBJECTS, /* one object's description, or with no name the listing */
    GCS_BUCKET,
    GCS_UPLOAD,
    GCS_DOWNLOAD,
    GCS_COMPOSE,
};

struct gcs {
    struct wire wire;
    struct google_identity identity;
};

static inline struct gcs *gcs_of(struct bucket *bucket)
{
    return (struct gcs *)bucket;
}

/* Makes a call that writes an object, and checks that the object has `size` bytes. */
MUST_CHECK enum status gcs_write(struct gcs *gcs, struct call call, int64_t size,
                                 struct error *error);

enum status gcs_put(struct bucket *bucket, const char *name, struct bucket_source source,
                    struct error *error);
enum status gcs_get(struct bucket *bucket, struct bucket_range range, struct bucket_sink sink,
                    struct error *error);
enum status gcs_stat(struct bucket *bucket, const char *name, int64_t timeout_ms, int64_t *size,
                     struct error *error);
enum status gcs_list(struct bucket *bucket, const char *prefix, bucket_visitor *visit,
                     void *context, struct error *error);
enum status gcs_remove(struct bucket *bucket, const char *const *names, size_t count,
                       struct error *error);

enum status gcs_begin_upload(struct bucket *bucket, const char *name, int64_t size,
                             size_t piece_count, struct bucket_upload **upload,
                             struct error *error);
enum status gcs_put_piece(struct bucket_upload *upload, size_t index, struct bucket_source source,
                          struct error *error);
bool gcs_can_copy(struct bucket *bucket, const struct extent *extents, size_t count);
enum status gcs_copy_piece(struct bucket_upload *upload, size_t index, struct bucket_range range,
                           struct error *error);
enum status gcs_finish_upload(struct bucket_upload *upload, struct cancellation cancellation,
                              struct error *error);
void gcs_abort_upload(struct bucket_upload *upload);
