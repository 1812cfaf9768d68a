#include "base/files.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum status fail_with_errno(struct error *error, const char *action, const char *path)
{
    int cause = errno;
    char reason[128];
    error_describe(error, "cannot %s %s: %s", action, path,
                   strerror_r(cause, reason, sizeof reason));
    if (cause == ENOENT)
        return STATUS_ABSENT;
    return cause == ENOSPC || cause == EDQUOT ? STATUS_NO_SPACE : STATUS_UNAVAILABLE;
}

static bool is_folder(const char *path)
{
    struct stat found;
    return stat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

enum status folders_make(const char *path, struct error *error)
{
    char partial[PATH_MAX];
    if (!text_format(partial, sizeof partial, "%s/", path))
        return fail(error, STATUS_INVALID, "this path is too long: %s", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0750) != 0) {
            enum status status = fail_with_errno(error, "make the folder", partial);
            if (!is_folder(partial))
                return status;
        }
        *slash = '/';
    }
    return STATUS_OK;
}

enum status file_read(const char *path, struct buffer *contents, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_with_errno(error, "open", path);
    char piece[4096];
    ssize_t size = 0;
    while (!contents->overflowed &&
           (size = TEMP_FAILURE_RETRY(read(descriptor, piece, sizeof piece))) > 0)
        buffer_append(contents, piece, (size_t)size);
    enum status status = size < 0 ? fail_with_errno(error, "read", path) : STATUS_OK;
    close(descriptor);
    if (contents->overflowed)
        return fail(error, STATUS_TOO_LARGE, "%s is larger than %zu bytes", path, contents->limit);
    return status;
}

enum status file_replace(const char *path, struct bytes contents, mode_t mode, struct error *error)
{
    char temporary[PATH_MAX];
    if (!text_format(temporary, sizeof temporary, "%s.XXXXXX", path))
        return fail(error, STATUS_INVALID, "this path is too long: %s", path);
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0)
        return fail_with_errno(error, "write", path);
    enum status status = STATUS_OK;
    if (fchmod(descriptor, mode) != 0 || !write_fully(descriptor, contents) ||
        fsync(descriptor) != 0 || rename(temporary, path) != 0) {
        status = fail_with_errno(error, "write", path);
        unlink(temporary);
    }
    close(descriptor);
    return status;
}

bool write_fully(int descriptor, struct bytes bytes)
{
    const char *data = bytes.data;
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(descriptor, data + done, bytes.size - done));
        if (size < 0)
            return false;
        done += (size_t)size;
    }
    return true;
}
