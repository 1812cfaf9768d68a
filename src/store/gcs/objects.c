/* Whole objects. Google answers 404 for a missing bucket too, so a 404 counts only once a listing
 * has shown that the bucket is there. */
#include "store/gcs/gcs.h"

#include "store/gcs/resources.h"

#include <inttypes.h>

enum status gcs_write(struct gcs *gcs, struct call call, int64_t size, struct error *error)
{
    struct answer answer;
    int64_t written = 0;
    call.method = "POST";
    pairs_add(call.query, "fields", "size,md5Hash");
    enum status status = wire_call(&gcs->wire, &call, &answer, error);
    if (status == STATUS_OK)
        status = gcs_read_size(buffer_bytes(&answer.reply.body), &written, error);
    http_reply_free(&answer.reply);
    if (status == STATUS_OK && written != size)
        return fail(error, STATUS_UNAVAILABLE, "gcs: %s got %" PRId64 " bytes, not %" PRId64,
                    call.name, written, size);
    return status;
}

enum status gcs_put(struct bucket *bucket, const char *name, struct bucket_source source,
                    struct error *error)
{
    struct call call = {.name = name,
                        .route = GCS_UPLOAD,
                        .right = "storage.objects.create",
                        .query = {{"uploadType", "media"}, {"name", name}},
                        .headers = {{"content-type", "application/octet-stream"}},
                        .source = &source};
    return gcs_write(gcs_of(bucket), call, source.size, error);
}

enum status gcs_get(struct bucket *bucket, struct bucket_range range, struct bucket_sink sink,
                    struct error *error)
{
    struct call call = {.method = "GET",
                        .route = GCS_DOWNLOAD,
                        .right = "storage.objects.get",
                        .query = {{"alt", "media"}}};
    return wire_download(&gcs_of(bucket)->wire, call, range, sink, error);
}

static struct call listing_of(const char *prefix)
{
    return (struct call){
        .method = "GET",
        .right = "storage.objects.list",
        .query = {{"prefix", prefix}, {"fields", "kind,nextPageToken,items(name,size,updated)"}}};
}

enum status gcs_list(struct bucket *bucket, const char *prefix, bucket_visitor *visit,
                     void *context, struct error *error)
{
    return wire_list(&gcs_of(bucket)->wire, listing_of(prefix), "pageToken", gcs_read_objects,
                     visit, context, error);
}

struct search {
    const char *name;
    int64_t size; /* -1 until it is found */
};

/* A name sorts before all others that start with it. */
static bool look_at_first(void *context, const struct bucket_object *object)
{
    struct search *search = context;
    if (strcmp(object->name, search->name) == 0)
        search->size = object->size;
    return false;
}

static enum status stat_by_listing(struct wire *wire, const char *name, int64_t deadline_ms,
                                   int64_t *size, struct error *error)
{
    struct search search = {name, -1};
    struct call call = listing_of(name);
    call.deadline_ms = deadline_ms;
    pairs_add(call.query, "maxResults", "1");
    enum status status =
        wire_list(wire, call, "pageToken", gcs_read_objects, look_at_first, &search, error);
    if (status == STATUS_OK && search.size < 0)
        return fail(error, STATUS_ABSENT, "%s is not in the bucket", name);
    *size = search.size;
    return status;
}

enum status gcs_stat(struct bucket *bucket, const char *name, int64_t timeout_ms, int64_t *size,
                     struct error *error)
{
    struct wire *wire = &gcs_of(bucket)->wire;
    struct call call = {.method = "GET",
                        .name = name,
                        .right = "storage.objects.get",
                        .query = {{"fields", "size"}},
                        .deadline_ms = monotonic_ms() + timeout_ms};
    struct answer answer;
    enum status status = wire_call(wire, &call, &answer, error);
    if (status == STATUS_OK)
        status = gcs_read_size(buffer_bytes(&answer.reply.body), size, error);
    else if (answer.reply.status == 404)
        status = stat_by_listing(wire, name, call.deadline_ms, size, error);
    http_reply_free(&answer.reply);
    return status;
}

enum status gcs_remove(struct bucket *bucket, const char *const *names, size_t count,
                       struct error *error)
{
    bool removed_any = false;
    enum status status = wire_remove_each(&gcs_of(bucket)->wire, "storage.objects.delete", names,
                                          count, &removed_any, error);
    if (status != STATUS_OK || count == 0 || removed_any)
        return status;
    /* Every answer was 404, so the bucket itself may be missing. */
    return gcs_list(bucket, names[0], look_at_first, &(struct search){names[0], -1}, error);
}
