#include "store/disk.h"

#include "base/files.h"
#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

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
    space->inodes = (int64_t)MIN(volume.f_files, INT64_MAX);
    space->free_inodes = (int64_t)MIN(volume.f_favail, INT64_MAX);
    return STATUS_OK;
}

int64_t disk_modified_ms(const struct stat *facts)
{
    return facts->st_mtim.tv_sec * SECOND_MS + facts->st_mtim.tv_nsec / 1000000;
}

enum status disk_copy(struct store *store, struct payload_range range, int descriptor,
                      struct cancellation cancellation, struct error *error)
{
    struct checked_reader *reader = checked_reader_open(store, range, READ_NEAREST);
    char *chunk = reallocate(NULL, CHECKSUM_CHUNK_BYTES, 1);
    enum status status = STATUS_OK;
    for (int64_t done = 0; status == STATUS_OK && done < range.length;) {
        size_t size = CHECKSUM_CHUNK_BYTES;
        status = cancellation_check(cancellation, error);
        if (status == STATUS_OK)
            status = checked_read(reader, chunk, &size, error);
        if (status == STATUS_OK && !disk_write(descriptor, (struct bytes){chunk, size}, done))
            status = disk_failure(error, "copy", "a Part");
        done += (int64_t)size;
    }
    free(chunk);
    checked_reader_close(reader);
    return status;
}
