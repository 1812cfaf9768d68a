#include "engine/download.h"

#include "base/memory.h"
#include "engine/restore/leases.h"
#include "engine/restore/validation.h"
#include "store/checked_reader.h"

#include <stdlib.h>

struct download {
    struct engine *engine;
    struct lease *lease;
    struct location location;
    struct loaded_payload loaded;
    struct checked_reader *reader;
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
    checked_reader_close(download->reader);
    payload_release(&download->loaded);
    if (download->lease)
        lease_release(download->engine, download->lease);
    free(download);
}

int64_t download_size(const struct download *download)
{
    return download->location.size;
}

enum status download_select(struct download *download, int64_t offset, int64_t length,
                            struct error *error)
{
    REQUIRE(!download->reader);
    REQUIRE(offset >= 0 && length > 0 && length <= download->location.size - offset);
    struct payload_range range = {&download->loaded.payload, offset, length};
    download->reader = checked_reader_open(download->engine->store, range, READ_NEAREST);
    enum status status = checked_reader_start(download->reader, error);
    return location_heal_after(download->engine, &download->location, status, error);
}

enum status download_read(struct download *download, char *data, size_t *size, struct error *error)
{
    enum status status = checked_read(download->reader, data, size, error);
    return location_heal_after(download->engine, &download->location, status, error);
}
