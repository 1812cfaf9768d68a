/* New files in the filesystem store: Parts and merged objects. */
#include "store/filesystem/filesystem.h"

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/disk.h"
#include "store/names.h"
#include "store/write_buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Each attempt but the first needs another caller to have removed the folder just then. */
enum {
    CREATE_ATTEMPTS = 64
};

struct new_file {
    const struct filesystem *filesystem;
    int descriptor;
    struct path path;
};

struct part_writer {
    struct store_writer writer;
    struct new_file file;
    struct write_buffer *write_buffer;
    int64_t offset;
    bool is_shared; /* so the file outlives a failed write */
};

/* Cuts the last name off a path below the root. False if it was the root already. */
static bool climb(const struct filesystem *filesystem, struct path *path)
{
    char *slash = strrchr(path->text + filesystem->root_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

/* Makes the folders between the root and the file. */
static bool make_folders(struct new_file *file)
{
    char *slash = file->path.text + file->filesystem->root_length;
    while ((slash = strchr(slash + 1, '/'))) {
        *slash = '\0';
        bool is_there = mkdir(file->path.text, PRIVATE_FOLDER) == 0 || errno == EEXIST;
        *slash = '/';
        if (!is_there)
            return false;
    }
    return true;
}

static bool try_to_create(struct new_file *file)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    file->descriptor = open(file->path.text, flags, PRIVATE_FILE);
    if (file->descriptor < 0 && errno == ENOENT && make_folders(file))
        file->descriptor = open(file->path.text, flags, PRIVATE_FILE);
    return file->descriptor >= 0;
}

static void remove_empty_folders(const struct new_file *file)
{
    struct path folder = file->path;
    while (climb(file->filesystem, &folder) && folder.text[file->filesystem->root_length])
        rmdir(folder.text);
}

static enum status create_file(struct new_file *file, struct error *error)
{
    enum status status = STATUS_ABSENT;
    for (int attempt = 0; attempt < CREATE_ATTEMPTS && status == STATUS_ABSENT; attempt++) {
        if (try_to_create(file))
            return STATUS_OK;
        status = filesystem_failure(file->filesystem, "create", file->path.text, error);
    }
    remove_empty_folders(file);
    if (status == STATUS_ABSENT)
        return fail(error, STATUS_UNAVAILABLE, "the folder of %s keeps vanishing", file->path.text);
    return status;
}

static enum status close_file(struct new_file *file, bool durably, struct error *error)
{
    if (durably && fdatasync(file->descriptor) != 0)
        return disk_failure(error, "sync", file->path.text);
    int result = close(file->descriptor); /* NFS reports a failed write here */
    file->descriptor = -1;
    return result == 0 ? STATUS_OK : disk_failure(error, "write", file->path.text);
}

static void discard_file(const struct new_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    unlink(file->path.text);
    remove_empty_folders(file);
}

/* A synced file can still be lost with the name of any folder above it. */
static enum status sync_folders(const struct new_file *file, struct error *error)
{
    struct path folder = file->path;
    enum status status = STATUS_OK;
    while (status == STATUS_OK && climb(file->filesystem, &folder))
        status = disk_sync(fsync, folder.text, error);
    return status;
}

static enum status append_to_part(struct store_writer *writer, struct bytes piece,
                                  struct error *error)
{
    struct part_writer *part = (struct part_writer *)writer;
    if (!write_buffer_append(part->write_buffer, piece))
        return disk_failure(error, "write", part->file.path.text);
    return STATUS_OK;
}

static void free_writer(struct part_writer *part)
{
    free(part->write_buffer);
    free(part);
}

/* No row counts these bytes, so they must take no space. Without holes, they stay. */
static void punch_hole_and_close(const struct new_file *file, int64_t offset, int64_t length)
{
    (void)fallocate(file->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
    close(file->descriptor);
}

static void abort_part(struct store_writer *writer)
{
    struct part_writer *part = (struct part_writer *)writer;
    if (!part->is_shared)
        discard_file(&part->file);
    else if (part->file.descriptor >= 0)
        punch_hole_and_close(&part->file, part->offset,
                             write_buffer_position(part->write_buffer) - part->offset);
    free_writer(part);
}

static enum status commit_part(struct store_writer *writer, struct error *error)
{
    struct part_writer *part = (struct part_writer *)writer;
    struct new_file *file = &part->file;
    bool durably = file->filesystem->sync_parts;
    enum status status = write_buffer_flush(part->write_buffer)
                             ? STATUS_OK
                             : disk_failure(error, "write", file->path.text);
    if (status == STATUS_OK)
        status = close_file(file, durably, error);
    if (status == STATUS_OK && durably)
        status = sync_folders(file, error);
    if (status == STATUS_OK)
        free_writer(part);
    else
        abort_part(writer);
    return status;
}

static struct new_file file_of_object(struct store *store, struct location_id location,
                                      int64_t name)
{
    struct new_file file = {.filesystem = (struct filesystem *)store, .descriptor = -1};
    filesystem_object_path(file.filesystem, location, name, &file.path);
    return file;
}

static struct store_writer *start_writer(struct store *store, const struct new_file *file,
                                         int64_t offset, bool is_shared)
{
    const struct part_writer part = {
        .writer = {store, append_to_part, commit_part, abort_part},
        .file = *file,
        .write_buffer = write_buffer_open(file->descriptor, offset),
        .offset = offset,
        .is_shared = is_shared,
    };
    return duplicate(&part, sizeof part);
}

enum status filesystem_create(struct store *store, struct location_id location, int64_t part,
                              struct store_writer **writer, struct error *error)
{
    struct new_file file = file_of_object(store, location, part);
    enum status status = create_file(&file, error);
    if (status == STATUS_OK)
        *writer = start_writer(store, &file, 0, false);
    return status;
}

static enum status create_shared(struct new_file *file, struct error *error)
{
    if (try_to_create(file))
        return STATUS_OK;
    if (errno == EEXIST)
        return fail(error, STATUS_EXISTS, "another replica has created %s", file->path.text);
    return disk_failure(error, "create", file->path.text);
}

static enum status reopen_shared(struct new_file *file, struct error *error)
{
    file->descriptor = open(file->path.text, O_WRONLY | O_CLOEXEC);
    if (file->descriptor < 0)
        return filesystem_failure(file->filesystem, "open", file->path.text, error);
    return STATUS_OK;
}

enum status filesystem_open_range(struct store *store, struct shared_range range,
                                  struct store_writer **writer, struct error *error)
{
    struct new_file file = file_of_object(store, range.location, SHARED_PART);
    enum status status =
        range.creates_part ? create_shared(&file, error) : reopen_shared(&file, error);
    if (status == STATUS_OK)
        *writer = start_writer(store, &file, range.offset, true);
    return status;
}

enum status filesystem_trim_shared(struct store *store, struct location_id location, int64_t size,
                                   struct error *error)
{
    struct new_file file = file_of_object(store, location, SHARED_PART);
    struct stat facts;
    if (stat(file.path.text, &facts) == 0 &&
        (facts.st_size <= size || truncate(file.path.text, size) == 0))
        return STATUS_OK;
    return filesystem_failure(file.filesystem, "trim", file.path.text, error);
}

enum status filesystem_free_shared(struct store *store, struct location_id location,
                                   struct extent unused, struct error *error)
{
    struct new_file file = file_of_object(store, location, SHARED_PART);
    enum status status = reopen_shared(&file, error);
    if (status == STATUS_OK)
        punch_hole_and_close(&file, unused.offset, unused.length);
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

/* A draft lies in the location's own folder, which is listed when the Parts are deleted. */
static enum status create_draft(struct new_file *draft, struct store *store,
                                struct location_id location, struct error *error)
{
    char name[2 * OBJECT_NAME_BYTES];
    text_format(name, sizeof name, "%s.%016" PRIx64, name_object(location, MERGED_OBJECT).text,
                random_below(UINT64_MAX));
    draft->filesystem = (struct filesystem *)store;
    filesystem_path(draft->filesystem, name, &draft->path);
    return create_file(draft, error);
}

static enum status publish_draft(const struct new_file *draft, struct new_file *merged,
                                 struct error *error)
{
    if (!make_folders(merged) || rename(draft->path.text, merged->path.text) != 0)
        return disk_failure(error, "publish", merged->path.text);
    return sync_folders(merged, error);
}

enum status filesystem_join(struct store *store, const struct payload *payload,
                            struct cancellation cancellation, struct error *error)
{
    struct new_file draft;
    struct new_file merged = file_of_object(store, payload->location, MERGED_OBJECT);
    enum status status = create_draft(&draft, store, payload->location, error);
    if (status != STATUS_OK)
        return status;
    struct payload_range whole = {payload, 0, payload->size};
    status = disk_copy(store, whole, draft.descriptor, cancellation, error);
    if (status == STATUS_OK)
        status = close_file(&draft, true, error);
    if (status == STATUS_OK)
        status = cancellation_check(cancellation, error);
    if (status == STATUS_OK)
        status = publish_draft(&draft, &merged, error);
    if (status != STATUS_OK)
        discard_file(&draft);
    return status;
}
