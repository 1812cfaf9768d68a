#include "store/disk.h"

#include "base/files.h"
#include "base/limits.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define COPY_STEP_BYTES (16 * MIB)

enum status disk_failure(struct error *error, const char *action, const char *path)
{
    enum status status = fail_with_errno(error, action, path);
    return status == STATUS_NO_SPACE ? STATUS_NO_SPACE : STATUS_UNAVAILABLE;
}

bool disk_write(int descriptor, struct bytes piece, int64_t position)
{
    for (size_t done = 0; done < piece.size;) {
        ssize_t written = pwrite(descriptor, (const char *)piece.data + done, piece.size - done,
                                 position + (int64_t)done);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            done += (size_t)written;
    }
    return true;
}

enum status disk_prepare_folder(const char *path, struct error *error)
{
    enum status status = folders_make(path, error);
    if (status == STATUS_OK && faccessat(AT_FDCWD, path, R_OK | W_OK | X_OK, 0) != 0)
        return disk_failure(error, "write in", path);
    return status;
}

enum status disk_sync(int (*flush)(int), const char *path, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return disk_failure(error, "open", path);
    enum status status = flush(descriptor) == 0 ? STATUS_OK : disk_failure(error, "sync", path);
    close(descriptor);
    return status;
}

enum status disk_list(int folder, const char *path, disk_visitor *visit, void *context,
                      struct error *error)
{
    DIR *listing = fdopendir(folder);
    if (!listing) {
        enum status status = disk_failure(error, "list", path);
        close(folder);
        return status;
    }
    enum status status = STATUS_OK;
    while (status == STATUS_OK) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            status = errno == 0 ? STATUS_OK : disk_failure(error, "list", path);
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            status = visit(context, folder, entry->d_name, error);
    }
    closedir(listing);
    return status;
}

enum status disk_measure(const char *path, struct store_space *space, struct error *error)
{
    struct statvfs volume;
    if (statvfs(path, &volume) != 0)
        return disk_failure(error, "measure", path);
    space->capacity_bytes = (int64_t)(volume.f_blocks * volume.f_frsize);
    space->free_bytes = (int64_t)(volume.f_bavail * volume.f_frsize);
    return STATUS_OK;
}

int64_t disk_modified_ms(const struct stat *facts)
{
    return facts->st_mtim.tv_sec * SECOND_MS + facts->st_mtim.tv_nsec / 1000000;
}

/* Unlike copy_file_range, sendfile also works between a file in memory and one on a disk. */
static enum status copy_step(struct span *source, int descriptor, struct error *error)
{
    size_t wanted = (size_t)MIN(source->length, COPY_STEP_BYTES);
    ssize_t copied = sendfile(descriptor, source->descriptor, &source->offset, wanted);
    if (copied < 0)
        return errno == EINTR ? STATUS_OK : disk_failure(error, "copy", "a Part");
    if (copied == 0)
        return fail(error, STATUS_UNAVAILABLE, "a Part was cut short while it was being copied");
    source->length -= copied;
    return STATUS_OK;
}

enum status disk_copy(struct store *store, struct payload_range range, int descriptor,
                      struct cancellation cancellation, struct error *error)
{
    struct store_reader *reader = NULL;
    struct span span = {0};
    int64_t unread = range.length;
    enum status status =
        store->type->read(store, range.payload, range.offset, unread, &reader, error);
    while (status == STATUS_OK && unread + span.length > 0) {
        status = cancellation_check(cancellation, error);
        if (status == STATUS_OK && span.length == 0) {
            status = reader->next(reader, &span, error);
            unread -= span.length;
        }
        if (status == STATUS_OK)
            status = copy_step(&span, descriptor, error);
    }
    if (reader)
        reader->close(reader);
    return status;
}
