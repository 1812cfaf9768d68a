/* A Merge on a bucket. The bucket copies the Parts itself if it can, and otherwise they pass
 * through this host. If the local tier holds every Part, it is given the merged object too, so that
 * the next restore needs no download. */
#include "store/remote/remote.h"

#include "store/remote/multipart.h"

static bool is_all_local(const struct remote *remote, const struct payload *payload)
{
    for (size_t index = 0; index < payload->extent_count; index++) {
        struct object_key part = {payload->location, payload->extents[index].object};
        if (!tier_holds(remote->tier, &part))
            return false;
    }
    return true;
}

/* Returns a pinned copy of the merged object, or NULL if that needs a download or finds no room. */
static struct copy *join_locally(struct remote *remote, struct object_write merged)
{
    const struct payload *payload = merged.payload;
    struct copy *copy =
        is_all_local(remote, payload) ? tier_reserve(remote->tier, &merged.key) : NULL;
    if (!copy)
        return NULL;
    struct payload_range whole = {payload, 0, payload->size};
    struct error ignored;
    /* Making room for the copy may have dropped some of the Parts. */
    if (is_all_local(remote, payload) && disk_copy(&remote->store, whole, copy->file.descriptor,
                                                   merged.cancellation, &ignored) == STATUS_OK)
        return copy;
    tier_unpin(remote->tier, copy);
    return NULL;
}

static bool can_copy(const struct remote *remote, const struct payload *payload)
{
    size_t count = payload->extent_count;
    return count > 0 && count <= BUCKET_MAX_PIECES &&
           remote->bucket->type->can_copy(remote->bucket, payload->extents, count);
}

static enum status join_in_bucket(struct remote *remote, struct object_write merged,
                                  struct error *error)
{
    if (can_copy(remote, merged.payload)) {
        enum status status = multipart_copy(remote, merged, error);
        /* The attempt may have shown that this service cannot copy. Then the bytes are sent. */
        if (status != STATUS_UNAVAILABLE || can_copy(remote, merged.payload))
            return status;
    }
    /* Not from the local merged copy: each piece is checked just before it is sent. */
    return multipart_send(remote, merged, error);
}

enum status remote_join(struct store *store, const struct payload *payload,
                        struct cancellation cancellation, struct error *error)
{
    struct remote *remote = (struct remote *)store;
    struct object_write merged = {.key = {payload->location, {MERGED_OBJECT, payload->size}},
                                  .payload = payload,
                                  .cancellation = cancellation};
    struct copy *local = join_locally(remote, merged);
    enum status status = join_in_bucket(remote, merged, error);
    if (local) {
        if (status == STATUS_OK)
            tier_complete(remote->tier, local);
        tier_unpin(remote->tier, local);
    }
    return status;
}
