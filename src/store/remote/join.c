/* A Merge on a bucket: inside it where it can, else by streaming the payload through this host. A
 * payload that the local tier held stays there. */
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

static bool fill(const struct remote *remote, struct origin parts, const struct copy *copy)
{
    struct payload_range whole = {parts.payload, 0, copy->length};
    struct error ignored;
    return disk_copy((struct store *)&remote->store, whole, copy->file.descriptor,
                     parts.cancellation, &ignored) == STATUS_OK;
}

/* A pinned copy of the merged object, or NULL if that would take a download, or there is no room.
 */
static struct copy *join_locally(const struct remote *remote, const struct object_key *merged,
                                 struct origin parts)
{
    if (!is_all_local(remote, parts.payload))
        return NULL;
    struct copy *copy = tier_reserve(remote->tier, merged);
    /* Making room may have cost some of the Parts. */
    if (!copy || (is_all_local(remote, parts.payload) && fill(remote, parts, copy)))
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

static enum status join_in_bucket(const struct remote *remote, const struct object_key *merged,
                                  struct origin parts, const struct copy *local,
                                  struct error *error)
{
    if (can_copy(remote, parts.payload)) {
        enum status status = multipart_copy(remote, merged, parts, error);
        /* Only by trying does a client learn that its service cannot copy. */
        if (status != STATUS_UNAVAILABLE || can_copy(remote, parts.payload))
            return status;
    }
    if (!local)
        return multipart_send(remote, merged, parts, error);
    struct origin file = {.descriptor = local->file.descriptor, .cancellation = parts.cancellation};
    return multipart_send(remote, merged, file, error);
}

enum status remote_join(struct store *store, const struct payload *payload,
                        struct cancellation cancellation, struct error *error)
{
    const struct remote *remote = (struct remote *)store;
    struct object_key merged = {payload->location, {MERGED_OBJECT, payload->size}};
    struct origin parts = {.payload = payload, .cancellation = cancellation};
    struct copy *local = join_locally(remote, &merged, parts);
    enum status status = join_in_bucket(remote, &merged, parts, local, error);
    if (local) {
        if (status == STATUS_OK)
            tier_complete(remote->tier, local);
        tier_unpin(remote->tier, local);
    }
    return status;
}
