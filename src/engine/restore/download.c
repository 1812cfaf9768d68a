#include "engine/download.h"

#include "base/memory.h"
#include "engine/restore/leases.h"
#include "engine/restore/validation.h"

#include <stdlib.h>

struct download {
    struct engine *engine;
    struct lease *lease;
    struct location location;
    struct loaded_payload loaded;
    struct store_reader *reader;
};

enum status engine_open_download(struct engine *engine, struct location_id location,
                                 struct download **download, struct error *error)
{
    struct download *opened = allocate(sizeof *opened);
    opened->engine = engine;

    enum status status =
        lease_take_for_reading(engine, location, &opened->lease, &opened->location, error);
    if (status == STATUS_OK)
        status = payload_load(engine, &opened->location, &opened->loaded, error);
    if (status != STATUS_OK) {
        download_close(opened);
        return status;
    }
    *download = opened;
    return STATUS_OK;
}

void download_close(struct download *download)
{
    if (download->reader)
        store_close_reader(download->reader);
    payload_release(&download->loaded);
    if (download->lease)
        lease_release(download->engine, download->lease);
    free(download);
}

int64_t download_size(const struct download *download)
{
    return download->location.size;
}

static enum status heal_if_absent(struct download *download, enum status status)
{
    if (status == STATUS_ABSENT)
        location_heal_quietly(download->engine, &download->location);
    return status;
}

enum status download_select(struct download *download, int64_t offset, int64_t length,
                            struct error *error)
{
    REQUIRE(!download->reader);
    REQUIRE(offset >= 0 && length > 0 && length <= download->location.size - offset);
    return heal_if_absent(download, store_read(download->engine->store, &download->loaded.payload,
                                               offset, length, &download->reader, error));
}

enum status download_next(struct download *download, struct span *span, struct error *error)
{
    return heal_if_absent(download, store_next(download->reader, span, error));
}
