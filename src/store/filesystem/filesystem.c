/* Opening the filesystem store, and reading from it. */
#include "store/filesystem/filesystem.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/cursor.h"
#include "store/disk.h"
#include "store/names.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* Leaves room for an object's name and a temporary suffix. */
enum {
    ROOT_MAX_BYTES = PATH_BYTES - 2 * OBJECT_NAME_BYTES
};

struct file_reader {
    struct store_reader reader;
    struct location_id location;
    struct cursor cursor;
    int descriptor;
    int64_t open_name;
};

void filesystem_path(const struct filesystem *filesystem, const char *name, struct path *path)
{
    char *end = mempcpy(path->text, filesystem->root.text, filesystem->root_length);
    *end = '/';
    memcpy(end + 1, name, strlen(name) + 1);
}

void filesystem_object_path(const struct filesystem *filesystem, struct location_id location,
                            int64_t name, struct path *path)
{
    struct object_name file;
    if (name == SHARED_PART || name == MERGED_OBJECT) {
        struct object_name own = name_location(location);
        text_format(file.text, sizeof file.text, "%.*s/%s%s", GROUP_NAME_LENGTH, own.text, own.text,
                    name == SHARED_PART ? SHARED_PART_SUFFIX : MERGED_FILE_SUFFIX);
    } else {
        file = name_object(location, name);
    }
    filesystem_path(filesystem, file.text, path);
}

/* After a call on an object has failed: true if it is worth trying the path that format 2 used. */
static bool switch_to_old_path(const struct filesystem *filesystem, struct location_id location,
                               int64_t name, struct path *path)
{
    if (errno != ENOENT || name != MERGED_OBJECT)
        return false;
    filesystem_path(filesystem, name_object(location, name).text, path);
    return true;
}

/* What a missing file means. */
static enum status doubt_without_root(const struct filesystem *filesystem, struct error *error)
{
    struct stat facts;
    if (stat(filesystem->root.text, &facts) != 0)
        return disk_failure(error, "find the store's folder", filesystem->root.text);
    return STATUS_ABSENT;
}

enum status filesystem_failure(const struct filesystem *filesystem, const char *action,
                               const char *path, struct error *error)
{
    enum status status = fail_with_errno(error, action, path);
    return status == STATUS_ABSENT ? doubt_without_root(filesystem, error) : status;
}

static enum status expect_size(const struct stat *facts, struct object object, const char *path,
                               struct error *error)
{
    bool has_size =
        object.name == SHARED_PART ? facts->st_size >= object.size : facts->st_size == object.size;
    if (S_ISREG(facts->st_mode) && has_size)
        return STATUS_OK;
    return fail(error, STATUS_ABSENT, "%s is not a file of %" PRId64 " bytes", path, object.size);
}

static enum status check(struct store *store, struct location_id location, struct object object,
                         struct error *error)
{
    const struct filesystem *filesystem = (struct filesystem *)store;
    struct path path;
    filesystem_object_path(filesystem, location, object.name, &path);
    struct stat facts;
    int result = stat(path.text, &facts);
    if (result != 0 && switch_to_old_path(filesystem, location, object.name, &path))
        result = stat(path.text, &facts);
    if (result != 0)
        return filesystem_failure(filesystem, "check", path.text, error);
    return expect_size(&facts, object, path.text, error);
}

static void close_object(struct file_reader *reader)
{
    if (reader->descriptor >= 0)
        close(reader->descriptor);
    reader->descriptor = -1;
}

static enum status open_object(struct file_reader *reader, struct object object,
                               struct error *error)
{
    const struct filesystem *filesystem = (struct filesystem *)reader->reader.store;
    struct path path;
    filesystem_object_path(filesystem, reader->location, object.name, &path);
    close_object(reader);
    reader->descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (reader->descriptor < 0 &&
        switch_to_old_path(filesystem, reader->location, object.name, &path))
        reader->descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    reader->open_name = object.name;
    struct stat facts;
    enum status status = reader->descriptor >= 0 && fstat(reader->descriptor, &facts) == 0
                             ? expect_size(&facts, object, path.text, error)
                             : filesystem_failure(filesystem, "open", path.text, error);
    if (status != STATUS_OK)
        close_object(reader);
    return status;
}

static enum status next_span(struct store_reader *base, struct span *span, struct error *error)
{
    struct file_reader *reader = (struct file_reader *)base;
    struct extent extent = cursor_peek(&reader->cursor);
    if (reader->descriptor < 0 || reader->open_name != extent.object.name) {
        enum status status = open_object(reader, extent.object, error);
        if (status != STATUS_OK)
            return status;
    }
    cursor_advance(&reader->cursor, extent.length);
    *span = (struct span){reader->descriptor, extent.offset, extent.length};
    return STATUS_OK;
}

static void close_reader(struct store_reader *reader)
{
    close_object((struct file_reader *)reader);
    free(reader);
}

static enum status open_reader(struct store *store, const struct payload *payload, int64_t offset,
                               int64_t length, struct store_reader **opened, struct error *error)
{
    (void)error;
    struct file_reader *reader = allocate(sizeof *reader);
    *reader = (struct file_reader){
        .reader = {store, next_span, close_reader},
        .location = payload->location,
        .cursor = cursor_over(payload, offset, length),
        .descriptor = -1,
    };
    *opened = &reader->reader;
    return STATUS_OK;
}

static enum status read_marker(struct store *store, struct buffer *marker, struct error *error)
{
    const struct filesystem *filesystem = (struct filesystem *)store;
    struct path path;
    filesystem_path(filesystem, MARKER_NAME, &path);
    enum status status = file_read(path.text, marker, error);
    return status == STATUS_ABSENT ? doubt_without_root(filesystem, error) : status;
}

static enum status write_marker(struct store *store, struct bytes marker, struct error *error)
{
    struct path path;
    filesystem_path((struct filesystem *)store, MARKER_NAME, &path);
    enum status status = file_replace(path.text, marker, PRIVATE_FILE, error);
    return status == STATUS_ABSENT ? STATUS_UNAVAILABLE : status;
}

static enum status sync_volume(struct store *store, struct error *error)
{
    const char *root = ((struct filesystem *)store)->root.text;
    return disk_sync(syncfs, root, error);
}

static enum status measure(struct store *store, struct store_space *space, struct error *error)
{
    return disk_measure(((struct filesystem *)store)->root.text, space, error);
}

static void close_store(struct store *store)
{
    free(store);
}

static const struct store_type filesystem_type = {
    .name = "filesystem",
    .checks_are_cheap = true,
    .create = filesystem_create,
    .read = open_reader,
    .check = check,
    .join = filesystem_join,
    .remove_part = filesystem_remove_part,
    .remove = filesystem_remove,
    .walk = filesystem_walk,
    .read_marker = read_marker,
    .write_marker = write_marker,
    .close = close_store,
    .open_range = filesystem_open_range,
    .trim_shared = filesystem_trim_shared,
    .free_shared = filesystem_free_shared,
    .measure = measure,
};

enum status filesystem_open(const struct runtime *runtime, const char *root, bool sync_parts,
                            struct store **store, struct error *error)
{
    if (strlen(root) > ROOT_MAX_BYTES)
        return fail(error, STATUS_INVALID, "STORAGE_FILESYSTEM_PATH is longer than %d bytes",
                    ROOT_MAX_BYTES);
    enum status status = disk_prepare_folder(root, error);
    if (status != STATUS_OK)
        return status;

    struct filesystem *filesystem = allocate(sizeof *filesystem);
    filesystem->type = filesystem_type;
    filesystem->type.sync = sync_parts ? NULL : sync_volume;
    filesystem->store = (struct store){&filesystem->type, runtime};
    text_copy(filesystem->root.text, sizeof filesystem->root.text, root);
    filesystem->root_length = strlen(root);
    filesystem->sync_parts = sync_parts;
    *store = &filesystem->store;
    return STATUS_OK;
}
