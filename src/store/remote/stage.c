#include "store/remote/stage.h"

#include <sys/sendfile.h>

/* Unlike disk_copy, this crosses between memory and the disk. */
static enum status append_span(int descriptor, struct span span, struct error *error)
{
    while (span.length > 0) {
        ssize_t sent = sendfile(descriptor, span.descriptor, &span.offset, (size_t)span.length);
        if (sent < 0)
            return disk_failure(error, "copy", "a Part");
        if (sent == 0)
            return fail(error, STATUS_UNAVAILABLE, "a copy of a Part was cut short");
        span.length -= sent;
    }
    return STATUS_OK;
}

static enum status append_all(int descriptor, struct store_reader *reader, int64_t length,
                              struct cancellation cancellation, struct error *error)
{
    enum status status = STATUS_OK;
    for (struct span span = {0}; status == STATUS_OK && length > 0; length -= span.length) {
        status = cancellation_check(cancellation, error);
        if (status == STATUS_OK)
            status = reader->next(reader, &span, error);
        if (status == STATUS_OK)
            status = append_span(descriptor, span, error);
    }
    return status;
}

enum status stage_range(const struct remote *remote, const struct payload *payload, int64_t offset,
                        int64_t length, enum stage_medium medium, struct cancellation cancellation,
                        struct span *staged, struct error *error)
{
    if (medium == STAGE_ON_DISK && length > tier_spare_bytes(remote->tier))
        return fail(error, STATUS_NO_SPACE, "DATA_DIR has no room to spare");
    struct local_file file;
    enum status status = medium == STAGE_ON_DISK
                             ? tier_create_file(remote->tier, false, &file, error)
                             : local_file_create_in_memory(&file, error);
    if (status != STATUS_OK)
        return status;
    struct store_reader *reader = remote_reader_open(remote, payload, offset, length);
    status = append_all(file.descriptor, reader, length, cancellation, error);
    store_close_reader(reader);
    if (status != STATUS_OK)
        local_file_close(&file);
    *staged = (struct span){file.descriptor, 0, length};
    return status;
}
