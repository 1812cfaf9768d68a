#include "engine/download.h"

#include "base/memory.h"
#include "catalog/small_payloads.h"
#include "engine/admin/activity.h"
#include "engine/health/verify.h"
#include "engine/restore/direct_download.h"
#include "engine/restore/leases.h"
#include "engine/restore/match_download.h"
#include "engine/restore/validation.h"
#include "store/checked_reader.h"

#include <stdlib.h>
#include <sys/param.h>

struct download {
    struct engine *engine;
    struct location location;
    const char *repository; /* NULL if the journal must look it up */

    /* For a payload in the store. */
    struct lease *lease;
    struct loaded_payload loaded;
    struct checked_reader *reader;

    /* For one in the database. */
    struct buffer small;
    struct bytes unread;
};

static enum status open_payload(struct download *download, struct location_id id,
                                struct error *error)
{
    struct engine *engine = download->engine;
    struct location *location = &download->location;

    /* A lease to share shows that the payload is in the store, which saves asking. */
    download->lease = lease_share(engine, id, location);
    enum status status = STATUS_OK;
    if (!download->lease) {
        status = catalog_find_small_payload(engine->catalog, id, location, &download->small, error);
        if (status != STATUS_ABSENT)
            return location_heal_after(engine, location, status, error);
        status = lease_take_for_reading(engine, id, &download->lease, location, error);
    }
    return status == STATUS_OK ? payload_load(engine, location, &download->loaded, error) : status;
}

static enum status hand_over(struct download *opened, enum status status,
                             struct download **download)
{
    if (status == STATUS_OK)
        *download = opened;
    else
        download_close(opened);
    return status;
}

enum status engine_open_download(struct engine *engine, struct location_id location,
                                 struct download **download, struct error *error)
{
    struct download *opened = allocate(sizeof *opened);
    opened->engine = engine;
    opened->small = buffer_with_limit(SIZE_MAX);
    return hand_over(opened, open_payload(opened, location, error), download);
}

/* A payload of one chunk is read whole before its reply begins, so its loss would be a clean miss.
 * It needs no lease, which would cost two writes. */
enum status download_open_match(struct engine *engine, const char *repository,
                                const struct location *location, struct buffer bytes,
                                struct download **download, struct error *error)
{
    struct download *opened = allocate(sizeof *opened);
    *opened = (struct download){engine, *location, repository, .small = bytes};

    enum status status = STATUS_OK;
    if (location->size > CHECKSUM_CHUNK_BYTES || location->object == UNMERGED)
        status =
            lease_take_for_reading(engine, location->id, &opened->lease, &opened->location, error);
    if (status == STATUS_OK && !is_in_database(location->object))
        status = payload_load(engine, &opened->location, &opened->loaded, error);
    return hand_over(opened, status, download);
}

void download_close(struct download *download)
{
    checked_reader_close(download->reader);
    payload_release(&download->loaded);
    if (download->lease)
        lease_release(download->engine, download->lease);
    buffer_free(&download->small);
    free(download);
}

int64_t download_size(const struct download *download)
{
    return download->location.size;
}

char *download_direct_url(const struct download *download, const char *client)
{
    return direct_url_for_redirect(download->engine, client, &download->location);
}

enum status download_select(struct download *download, int64_t offset, int64_t length,
                            struct error *error)
{
    REQUIRE(offset >= 0 && length > 0 && length <= download->location.size - offset);
    if (is_in_database(download->location.object)) {
        download->unread = (struct bytes){download->small.data + offset, length};
        return STATUS_OK;
    }
    struct payload_range range = {&download->loaded.payload, offset, length};
    checked_reader_close(download->reader);
    download->reader = checked_reader_open(download->engine->store, range, READ_NEAREST);
    enum status status = checked_reader_start(download->reader, error);
    return location_heal_after(download->engine, &download->location, status, error);
}

enum status download_select_all(struct download *download, struct error *error)
{
    int64_t size = download->location.size;
    return size > 0 ? download_select(download, 0, size, error) : STATUS_OK;
}

enum status download_read(struct download *download, char *data, size_t *size, struct error *error)
{
    struct bytes *unread = &download->unread;
    if (is_in_database(download->location.object)) {
        *size = MIN(*size, unread->size);
        memcpy(data, unread->data, *size);
        *unread = (struct bytes){(const char *)unread->data + *size, unread->size - *size};
        return STATUS_OK;
    }
    enum status status = checked_read(download->reader, data, size, error);
    if (status == STATUS_OK && !checked_reader_had_checksum(download->reader))
        checksums_request(download->engine, &download->location);
    return location_heal_after(download->engine, &download->location, status, error);
}

enum status download_send(struct download *download, char *data, size_t *size, struct error *error)
{
    enum status status = download_read(download, data, size, error);
    if (status == STATUS_OK && download->repository)
        activity_add(download->engine, download->repository, TOTAL_DOWNLOADED_BYTES,
                     (int64_t)*size);
    else if (status == STATUS_OK)
        activity_add_download(download->engine, download->location.number, (int64_t)*size);
    return status;
}
