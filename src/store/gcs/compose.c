/* An upload in pieces, as a tree of compose calls. Every temporary object has a name of its own,
 * since one name takes only about one write a second, and lies beside the final object, where the
 * sweep for Orphaned Storage finds it if we die. */
#include "store/gcs/gcs.h"

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    COMPOSE_MAX_SOURCES = 32
};

struct node {
    char *name; /* NULL for a piece that has not been given */
    int64_t size;
    bool is_temporary;
};

/* The pieces come first among the nodes, then each level of the tree in turn. */
struct bucket_upload {
    struct gcs *gcs;
    char name[BUCKET_NAME_BYTES];
    int64_t size;
    uint64_t tag;
    size_t piece_count;
    size_t node_count;
    struct node nodes[];
};

enum status gcs_begin_upload(struct bucket *bucket, const char *name, int64_t size,
                             size_t piece_count, struct bucket_upload **upload, struct error *error)
{
    (void)error;
    size_t node_count = piece_count;
    for (size_t width = piece_count; width > COMPOSE_MAX_SOURCES; node_count += width)
        width = howmany(width, COMPOSE_MAX_SOURCES);
    struct bucket_upload *begun = allocate(sizeof *begun + node_count * sizeof(struct node));
    begun->gcs = gcs_of(bucket);
    text_copy(begun->name, sizeof begun->name, name);
    begun->size = size;
    begun->tag = random_below(UINT64_MAX);
    begun->piece_count = piece_count;
    begun->node_count = node_count;
    *upload = begun;
    return STATUS_OK;
}

static struct node *name_temporary(struct bucket_upload *upload, size_t index, int64_t size)
{
    struct buffer name = buffer_with_limit(SIZE_MAX);
    struct node *node = &upload->nodes[index];
    buffer_format(&name, "%s.%016" PRIx64 "-%zu", upload->name, upload->tag, index);
    free(node->name);
    *node = (struct node){name.data, size, true};
    return node;
}

enum status gcs_put_piece(struct bucket_upload *upload, size_t index, struct bucket_source source,
                          struct error *error)
{
    REQUIRE(index < upload->piece_count);
    const struct node *node = name_temporary(upload, index, source.size);
    return gcs_put(&upload->gcs->wire.bucket, node->name, source, error);
}

bool gcs_can_copy(struct bucket *bucket, const struct extent *extents, size_t count)
{
    (void)bucket;
    for (size_t index = 0; index < count; index++)
        if (extents[index].length != extents[index].object.size)
            return false;
    return true;
}

enum status gcs_copy_piece(struct bucket_upload *upload, size_t index, struct bucket_range range,
                           struct error *error)
{
    REQUIRE(index < upload->piece_count && range.length == range.object_size);
    free(upload->nodes[index].name);
    upload->nodes[index] = (struct node){duplicate_text(range.name), range.length, false};
    return wire_check(&upload->gcs->wire, range.name, range.object_size, error);
}

static enum status compose(struct gcs *gcs, const struct node *sources, size_t count,
                           const struct node *target, struct error *error)
{
    struct buffer body = buffer_with_limit(SIZE_MAX);
    buffer_append_text(&body, "{\"destination\":{\"contentType\":\"application/octet-stream\"},"
                              "\"sourceObjects\":[");
    for (size_t index = 0; index < count; index++) {
        REQUIRE(sources[index].name);
        buffer_append_text(&body, index ? ",{\"name\":" : "{\"name\":");
        buffer_append_json_string(&body, sources[index].name);
        buffer_append_text(&body, "}");
    }
    buffer_append_text(&body, "]}");
    struct call call = {.name = target->name,
                        .route = GCS_COMPOSE,
                        .right = "storage.objects.create and storage.objects.get",
                        .headers = {{"content-type", "application/json"}},
                        .body = buffer_bytes(&body),
                        .is_slow = true};
    enum status status = gcs_write(gcs, call, target->size, error);
    buffer_free(&body);
    return status;
}

static int64_t total_size(const struct node *nodes, size_t count)
{
    int64_t size = 0;
    for (size_t index = 0; index < count; index++)
        size += nodes[index].size;
    return size;
}

static enum status compose_tree(struct bucket_upload *upload, struct cancellation cancellation,
                                struct error *error)
{
    const struct node root = {.name = upload->name, .size = upload->size};
    size_t source = 0;
    size_t level_end = upload->piece_count;
    size_t next = level_end;
    for (;;) {
        enum status status = cancellation_check(cancellation, error);
        if (status != STATUS_OK)
            return status;
        const struct node *sources = &upload->nodes[source];
        size_t count = MIN(level_end - source, COMPOSE_MAX_SOURCES);
        if (level_end == upload->node_count)
            return compose(upload->gcs, sources, count, &root, error);

        const struct node *target = name_temporary(upload, next++, total_size(sources, count));
        status = compose(upload->gcs, sources, count, target, error);
        if (status != STATUS_OK)
            return status;
        source += count;
        if (source == level_end)
            level_end = next;
    }
}

enum status gcs_finish_upload(struct bucket_upload *upload, struct cancellation cancellation,
                              struct error *error)
{
    enum status status = compose_tree(upload, cancellation, error);
    gcs_abort_upload(upload);
    return status;
}

void gcs_abort_upload(struct bucket_upload *upload)
{
    struct wire *wire = &upload->gcs->wire;
    const char **temporaries = reallocate(NULL, upload->node_count, sizeof *temporaries);
    size_t count = 0;
    for (size_t index = 0; index < upload->node_count; index++)
        if (upload->nodes[index].is_temporary)
            temporaries[count++] = upload->nodes[index].name;
    struct error error;
    if (gcs_remove(&wire->bucket, temporaries, count, &error) != STATUS_OK)
        log_event(wire->log, LOG_WARNING, "temporary objects are left in the bucket",
                  LOG_TEXT("error", error.message));
    free(temporaries);
    for (size_t index = 0; index < upload->node_count; index++)
        free(upload->nodes[index].name);
    free(upload);
}
