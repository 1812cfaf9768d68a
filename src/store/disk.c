#include "store/disk.h"

#include "base/files.h"
#include "base/limits.h"
#include "store/cursor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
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

static enum status copy_step(struct span *source, struct span *destination, struct error *error)
{
    int64_t wanted = lesser(lesser(source->length, destination->length), COPY_STEP_BYTES);
    ssize_t copied = copy_file_range(source->descriptor, &source->offset, destination->descriptor,
                                     &destination->offset, (size_t)wanted, 0);
    if (copied < 0)
        return errno == EINTR ? STATUS_OK : disk_failure(error, "copy", "a Part");
    if (copied == 0)
        return fail(error, STATUS_UNAVAILABLE, "a Part was cut short while it was being copied");
    source->length -= copied;
    destination->length -= copied;
    return STATUS_OK;
}

enum status disk_copy(struct store_reader *reader, int descriptor, int64_t size,
                      struct cancellation cancellation, struct error *error)
{
    struct span source = {0};
    struct span destination = {descriptor, 0, size};
    enum status status = STATUS_OK;
    while (status == STATUS_OK && destination.length > 0) {
        status = cancellation_check(cancellation, error);
        if (status == STATUS_OK && source.length == 0)
            status = reader->next(reader, &source, error);
        if (status == STATUS_OK)
            status = copy_step(&source, &destination, error);
    }
    return status;
}
