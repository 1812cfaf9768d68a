/* The calls of store.h: each finds its backend's function, and counts a failure once. */
#include "store/store.h"

#include "store/filesystem/filesystem.h"
#include "store/remote/remote.h"

static enum status counted(const struct store *store, enum status status)
{
    if (status == STATUS_UNAVAILABLE || status == STATUS_NO_SPACE)
        metric_add(store->runtime->metrics, METRIC_STORE_ERRORS, 1);
    return status;
}

enum status store_open(const struct runtime *runtime, bool sync_parts, struct store **store,
                       struct error *error)
{
    const struct settings *settings = runtime->settings;
    if (strcmp(settings->storage_driver, "filesystem") == 0)
        return filesystem_open(runtime, settings->storage_filesystem_path, sync_parts, store,
                               error);
    struct bucket *bucket = NULL;
    enum status status = bucket_open(runtime, &bucket, error);
    return status == STATUS_OK ? remote_open(runtime, bucket, store, error) : status;
}

void store_close(struct store *store)
{
    if (store)
        store->type->close(store);
}

enum status store_create(struct store *store, struct location_id location, int64_t part,
                         struct store_writer **writer, struct error *error)
{
    REQUIRE(part > 0);
    return counted(store, store->type->create(store, location, part, writer, error));
}

enum status store_append(struct store_writer *writer, struct bytes piece, struct error *error)
{
    return counted(writer->store, writer->append(writer, piece, error));
}

enum status store_commit(struct store_writer *writer, struct error *error)
{
    const struct store *store = writer->store;
    return counted(store, writer->commit(writer, error));
}

void store_abort(struct store_writer *writer)
{
    if (writer)
        writer->abort(writer);
}

bool store_can_share_parts(const struct store *store)
{
    return store->type->open_range != NULL;
}

enum status store_open_range(struct store *store, struct shared_range range,
                             struct store_writer **writer, struct error *error)
{
    REQUIRE(range.offset >= 0);
    return counted(store, store->type->open_range(store, range, writer, error));
}

enum status store_trim_shared(struct store *store, struct location_id location, int64_t size,
                              struct error *error)
{
    if (size == 0)
        return store_remove_part(store, location, SHARED_PART, error);
    return counted(store, store->type->trim_shared(store, location, size, error));
}

enum status store_free_shared(struct store *store, struct location_id location,
                              struct extent unused, struct error *error)
{
    REQUIRE(unused.object.name == SHARED_PART);
    return counted(store, store->type->free_shared(store, location, unused, error));
}

enum status store_confirm(struct store *store, const struct payload *payload, struct error *error)
{
    if (!store->type->confirm)
        return STATUS_OK;
    return counted(store, store->type->confirm(store, payload, error));
}

enum status store_read(struct store *store, const struct payload *payload, int64_t offset,
                       int64_t length, struct store_reader **reader, struct error *error)
{
    REQUIRE(length > 0);
    return counted(store, store->type->read(store, payload, offset, length, reader, error));
}

enum status store_read_original(struct store *store, const struct payload *payload, int64_t offset,
                                int64_t length, struct store_reader **reader, struct error *error)
{
    if (!store->type->read_original)
        return store_read(store, payload, offset, length, reader, error);
    return counted(store,
                   store->type->read_original(store, payload, offset, length, reader, error));
}

bool store_drop_copies(struct store *store, const struct payload *payload)
{
    if (store->type->drop_copies)
        store->type->drop_copies(store, payload);
    return store->type->drop_copies != NULL;
}

enum status store_next(struct store_reader *reader, struct span *span, struct error *error)
{
    return counted(reader->store, reader->next(reader, span, error));
}

void store_close_reader(struct store_reader *reader)
{
    if (reader)
        reader->close(reader);
}

enum status store_check(struct store *store, struct location_id location, struct object object,
                        struct error *error)
{
    return counted(store, store->type->check(store, location, object, error));
}

enum status store_join(struct store *store, const struct payload *payload,
                       struct cancellation cancellation, struct error *error)
{
    return counted(store, store->type->join(store, payload, cancellation, error));
}

enum status store_remove_part(struct store *store, struct location_id location, int64_t part,
                              struct error *error)
{
    REQUIRE(part > 0);
    return counted(store, store->type->remove_part(store, location, part, error));
}

enum status store_remove(struct store *store, struct location_id location,
                         const struct object *kept, struct error *error)
{
    return counted(store, store->type->remove(store, location, kept, error));
}

enum status store_walk(struct store *store, store_visitor *visit, void *context,
                       struct error *error)
{
    return counted(store, store->type->walk(store, visit, context, error));
}

enum status store_read_marker(struct store *store, struct buffer *marker, struct error *error)
{
    return counted(store, store->type->read_marker(store, marker, error));
}

enum status store_write_marker(struct store *store, struct bytes marker, struct error *error)
{
    return counted(store, store->type->write_marker(store, marker, error));
}

bool store_needs_sync(const struct store *store)
{
    return store->type->sync != NULL;
}

enum status store_sync(struct store *store, struct error *error)
{
    return store->type->sync ? counted(store, store->type->sync(store, error)) : STATUS_OK;
}

enum status store_measure(struct store *store, struct store_space *space, struct error *error)
{
    *space = (struct store_space){0};
    if (!store->type->measure)
        return STATUS_OK;
    return counted(store, store->type->measure(store, space, error));
}

enum status store_sign_url(struct store *store, struct location_id location, struct object object,
                           int64_t *lifetime_ms, struct buffer *url, struct error *error)
{
    if (!store->type->sign_url)
        return fail(error, STATUS_CONFLICT, "the %s store cannot sign URLs", store->type->name);
    return counted(store, store->type->sign_url(store, location, object, lifetime_ms, url, error));
}
