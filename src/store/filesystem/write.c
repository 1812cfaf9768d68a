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
};

/* Cuts the last name off a path below the root. False if it was the root already. */
static bool climb(const struct filesystem *filesystem, struct path *path)
{
    char *slash = strrchr(path->text + filesystem->root_length, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

/* Makes the folders between the root and the file, and then the file. */
static bool try_to_create(struct new_file *file)
{
    char *slash = file->path.text + file->filesystem->root_length;
    while ((slash = strchr(slash + 1, '/'))) {
        *slash = '\0';
        bool is_there = mkdir(file->path.text, PRIVATE_FOLDER) == 0 || errno == EEXIST;
        *slash = '/';
        if (!is_there)
            return false;
    }
    file->descriptor = open(file->path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    return file->descriptor >= 0;
}

static void remove_empty_folders(const struct new_file *file)
{
    struct path folder = file->path;
    while (climb(file->filesystem, &folder) && folder.text[file->filesystem->root_length])
        rmdir(folder.text);
}

static enum status create_file(struct new_file *file, const struct filesystem *filesystem,
                               const char *name, struct error *error)
{
    file->filesystem = filesystem;
    filesystem_path(filesystem, name, &file->path);
    enum status status = STATUS_ABSENT;
    for (int attempt = 0; attempt < CREATE_ATTEMPTS && status == STATUS_ABSENT; attempt++) {
        if (try_to_create(file))
            return STATUS_OK;
        status = filesystem_failure(filesystem, "create", file->path.text, error);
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

static void abort_part(struct store_writer *writer)
{
    struct part_writer *part = (struct part_writer *)writer;
    discard_file(&part->file);
    free(part->write_buffer);
    free(part);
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
    if (status != STATUS_OK)
        discard_file(file);
    free(part->write_buffer);
    free(part);
    return status;
}

enum status filesystem_create(struct store *store, struct location_id location, int64_t part,
                              struct store_writer **writer, struct error *error)
{
    struct part_writer *created = allocate(sizeof *created);
    enum status status = create_file(&created->file, (struct filesystem *)store,
                                     name_object(location, part).text, error);
    if (status != STATUS_OK) {
        free(created);
        return status;
    }
    created->writer = (struct store_writer){store, append_to_part, commit_part, abort_part};
    created->write_buffer = write_buffer_open(created->file.descriptor, 0);
    *writer = &created->writer;
    return STATUS_OK;
}

/* A draft is `<name>.<random digits>` until it is published as `<name>`. */
static enum status create_draft(struct new_file *draft, struct store *store, const char *name,
                                struct error *error)
{
    char unique[2 * OBJECT_NAME_BYTES];
    text_format(unique, sizeof unique, "%s.%016" PRIx64, name, random_below(UINT64_MAX));
    return create_file(draft, (struct filesystem *)store, unique, error);
}

static enum status publish_draft(const struct new_file *draft, struct error *error)
{
    struct path published = draft->path;
    *strrchr(published.text, '.') = '\0';
    if (rename(draft->path.text, published.text) != 0)
        return disk_failure(error, "publish", published.text);
    return sync_folders(draft, error);
}

enum status filesystem_join(struct store *store, const struct payload *payload,
                            struct cancellation cancellation, struct error *error)
{
    struct new_file draft;
    enum status status =
        create_draft(&draft, store, name_object(payload->location, MERGED_OBJECT).text, error);
    if (status != STATUS_OK)
        return status;
    struct payload_range whole = {payload, 0, payload->size};
    status = disk_copy(store, whole, draft.descriptor, cancellation, error);
    if (status == STATUS_OK)
        status = close_file(&draft, true, error);
    if (status == STATUS_OK)
        status = cancellation_check(cancellation, error);
    if (status == STATUS_OK)
        status = publish_draft(&draft, error);
    if (status != STATUS_OK)
        discard_file(&draft);
    return status;
}
