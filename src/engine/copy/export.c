#include "engine/export.h"

#include "base/checksum.h"
#include "base/memory.h"
#include "engine/download.h"

#include <stdlib.h>
#include <sys/param.h>

struct export
{
    struct download *download;
    struct checksum_stream *stream;
    int64_t position;
};

enum status engine_open_export(struct engine *engine, struct location_id location,
                               struct export **export, struct error *error)
{
    struct export *opened = *export = allocate(sizeof *opened);
    opened->stream = checksum_stream_open();
    enum status status = engine_open_download(engine, location, &opened->download, error);
    return status == STATUS_OK ? download_select_all(opened->download, error) : status;
}

void export_close(struct export *export)
{
    if (export->download)
        download_close(export->download);
    checksum_stream_close(export->stream);
    free(export);
}

int64_t export_size(const struct export *export)
{
    return download_size(export->download) + (int64_t)sizeof(struct checksum);
}

enum status export_read(struct export *export, char *data, size_t *size, struct error *error)
{
    const int64_t past_payload = export->position - download_size(export->download);
    if (past_payload < 0) {
        enum status status = download_read(export->download, data, size, error);
        if (status != STATUS_OK)
            return status;
        checksum_stream_add(export->stream, (struct bytes){data, *size});
    } else {
        const struct checksum sum = checksum_stream_sum(export->stream);
        *size = MIN(*size, sizeof sum - past_payload);
        memcpy(data, sum.bytes + past_payload, *size);
    }
    export->position += (int64_t)*size;
    return STATUS_OK;
}
