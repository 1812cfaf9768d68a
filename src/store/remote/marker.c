/* The two small objects that belong to no location: the marker, and the start-up probe. */
#include "store/remote/remote.h"

#include "base/crypto.h"
#include "base/text.h"

#include <inttypes.h>

#define STAT_TIMEOUT_MS (15 * SECOND_MS)

static enum status put_small(struct bucket *bucket, const char *name, struct bytes contents,
                             struct error *error)
{
    return bucket->type->put(bucket, name, bucket_source_of(&contents), error);
}

static bool append_piece(void *context, struct bytes piece)
{
    struct buffer *contents = context;
    buffer_append(contents, piece.data, piece.size);
    return !contents->overflowed;
}

static enum status get_small(struct bucket *bucket, const char *name, struct buffer *contents,
                             struct error *error)
{
    int64_t size = 0;
    enum status status = bucket->type->stat(bucket, name, STAT_TIMEOUT_MS, &size, error);
    if (status != STATUS_OK || size == 0)
        return status;
    status = bucket->type->get(bucket, (struct bucket_range){name, size, 0, size},
                               (struct bucket_sink){append_piece, contents}, error);
    if (contents->overflowed)
        return fail(error, STATUS_TOO_LARGE, "%s is larger than %zu bytes", name, contents->limit);
    if (status == STATUS_ABSENT || status == STATUS_DAMAGED)
        return fail(error, STATUS_UNAVAILABLE,
                    "%s changed or was cut short while it was being read", name);
    return status;
}

enum status remote_read_marker(struct store *store, struct buffer *marker, struct error *error)
{
    const struct remote *remote = (struct remote *)store;
    return get_small(remote->bucket, remote_name(remote, MARKER_NAME).text, marker, error);
}

enum status remote_write_marker(struct store *store, struct bytes marker, struct error *error)
{
    const struct remote *remote = (struct remote *)store;
    return put_small(remote->bucket, remote_name(remote, MARKER_NAME).text, marker, error);
}

/* The probe's object holds its own name. */
static enum status probe_read(struct bucket *bucket, const char *name, struct error *error)
{
    struct buffer contents = buffer_with_limit(BUCKET_NAME_BYTES);
    enum status status = get_small(bucket, name, &contents, error);
    if (status == STATUS_OK && strcmp(buffer_text(&contents), name) != 0)
        status = fail(error, STATUS_UNAVAILABLE, "other bytes came back than were written");
    buffer_free(&contents);
    return status;
}

static bool note_found(void *context, const struct bucket_object *listed)
{
    (void)listed;
    *(bool *)context = true;
    return false;
}

static enum status probe_list(struct bucket *bucket, const char *name, struct error *error)
{
    bool is_found = false;
    enum status status = bucket->type->list(bucket, name, note_found, &is_found, error);
    if (status == STATUS_OK && !is_found)
        return fail(error, STATUS_UNAVAILABLE, "an object that was just written is not listed");
    return status;
}

/* Without this, a Dangling Cache Entry could never be told from a refusal. */
static enum status probe_absence(struct bucket *bucket, const char *name, struct error *error)
{
    int64_t size = 0;
    enum status status = bucket->type->stat(bucket, name, STAT_TIMEOUT_MS, &size, error);
    if (status == STATUS_OK)
        return fail(error, STATUS_UNAVAILABLE, "an object that was just deleted is still there");
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

/* Returns what could not be done, or NULL. */
static const char *failed_step(struct bucket *bucket, const char *name, struct error *error)
{
    if (probe_read(bucket, name, error) != STATUS_OK)
        return "read from";
    if (probe_list(bucket, name, error) != STATUS_OK)
        return "list";
    if (bucket->type->remove(bucket, &name, 1, error) != STATUS_OK)
        return "delete from";
    return probe_absence(bucket, name, error) == STATUS_OK ? NULL
                                                           : "tell that an object is missing from";
}

enum status remote_probe(const struct remote *remote, struct error *error)
{
    struct bucket *bucket = remote->bucket;
    char name[BUCKET_NAME_BYTES];
    text_format(name, sizeof name, "%s" PROBE_NAME ".%016" PRIx64, remote->prefix,
                random_below(UINT64_MAX));
    if (put_small(bucket, name, bytes_of_text(name), error) != STATUS_OK)
        return fail(error, STATUS_UNAVAILABLE, "cannot write to the bucket: %s", error->message);
    const char *action = failed_step(bucket, name, error);
    if (!action)
        return STATUS_OK;
    struct error ignored;
    bucket->type->remove(bucket, &(const char *){name}, 1, &ignored);
    return fail(error, STATUS_UNAVAILABLE, "cannot %s the bucket: %s", action, error->message);
}
