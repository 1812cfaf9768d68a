#include "engine/save/small_payloads.h"

#include "catalog/checksums.h"
#include "engine/save/part_writer.h"

#include <sys/statvfs.h>

/* The bound when none is set. Only with SQLite can we see how much space there is. */
#define POSTGRES_BOUND_BYTES GIB
enum {
    SQLITE_BOUND_PERCENT = 10
};

static int64_t find_bound(const struct engine *engine, int64_t kept_bytes)
{
    const struct settings *settings = engine->settings;
    if (settings->given[SETTING_DB_PAYLOADS_MAX_SIZE_BYTES])
        return settings->db_payloads_max_size_bytes;
    if (catalog_is_shared(engine->catalog))
        return POSTGRES_BOUND_BYTES;
    struct statvfs volume;
    if (statvfs(settings->db_sqlite_path, &volume) != 0)
        return 0;
    return (kept_bytes + (int64_t)(volume.f_bavail * volume.f_frsize)) / 100 * SQLITE_BOUND_PERCENT;
}

enum status small_payloads_measure(struct engine *engine, struct error *error)
{
    int64_t bytes = 0;
    enum status status = catalog_small_payload_bytes(engine->catalog, &bytes, error);
    if (status != STATUS_OK)
        return status;
    metric_set(engine->runtime->metrics, METRIC_DATABASE_PAYLOAD_BYTES, bytes);
    engine->small_payload_room = find_bound(engine, bytes) - bytes;
    return STATUS_OK;
}

bool small_payload_fits(const struct engine *engine, int64_t size)
{
    return size <= SMALL_PAYLOAD_MAX_BYTES && size <= engine->small_payload_room;
}

void small_payload_count(struct engine *engine, int64_t size)
{
    metric_add(engine->runtime->metrics, METRIC_DATABASE_PAYLOAD_BYTES, size);
    engine->small_payload_room -= size;
}

static enum status write_part(struct store *store, struct location_id upload, int64_t part,
                              struct bytes bytes, struct error *error)
{
    struct store_writer *writer = NULL;
    enum status status = store_create(store, upload, part, &writer, error);
    if (status == STATUS_OK)
        status = store_append(writer, bytes, error);
    if (status == STATUS_OK)
        return store_commit(writer, error);
    store_abort(writer);
    return status;
}

static enum status copy_to_part(struct engine *engine, struct location_id upload,
                                struct object block, int64_t part, struct error *error)
{
    struct buffer bytes = buffer_with_limit(SIZE_MAX);
    struct checksummer *summer = checksummer_open(0);
    enum status status = catalog_read_small_payload(engine->catalog, block, &bytes, error);
    checksummer_add(summer, buffer_bytes(&bytes));
    if (status == STATUS_OK)
        status = catalog_add_part_checksums(engine->catalog, upload, part, checksummer_run(summer),
                                            error);
    if (status == STATUS_OK)
        status = write_part(engine->store, upload, part, buffer_bytes(&bytes), error);
    checksummer_close(summer);
    buffer_free(&bytes);
    if (status == STATUS_ABSENT)
        return fail(error, STATUS_CONFLICT, "the upload ended while it was being finalized");
    return status;
}

enum status small_block_move(struct engine *engine, struct location_id upload,
                             struct buffer *extents, struct error *error)
{
    const int64_t part = new_part_name();
    struct object block = {0};
    for (size_t index = 0; index < extents->size / sizeof(struct extent); index++) {
        struct object *object = &((struct extent *)extents->data)[index].object;
        if (is_in_database(object->name)) {
            block = *object;
            object->name = part;
        }
    }
    return block.name ? copy_to_part(engine, upload, block, part, error) : STATUS_OK;
}
