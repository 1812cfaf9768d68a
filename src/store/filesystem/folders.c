/* Listing and removing in the filesystem store. Below the root no link is followed, and whatever
 * vanishes meanwhile was removed by another caller. */
#include "store/filesystem/filesystem.h"

#include "base/text.h"
#include "store/disk.h"
#include "store/names.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* One of the two folders of a location: its own, and that of its Parts. */
struct folder {
    struct path path;
    const char *name; /* the end of the path, below the root */
    const char *kept; /* the file in it that a removal spares, or NULL */
    struct stored_location *found;
    bool has_others_files;
};

struct walk {
    const struct filesystem *filesystem;
    store_visitor *visit;
    void *context;
    bool ended;
};

static void find_folders(const struct filesystem *filesystem, struct location_id location,
                         struct folder *own, struct folder *parts)
{
    filesystem_path(filesystem, name_location(location).text, &own->path);
    text_format(parts->path.text, sizeof parts->path.text, "%s/" PARTS_FOLDER, own->path.text);
    own->name = own->path.text + filesystem->root_length + 1;
    parts->name = parts->path.text + filesystem->root_length + 1;
}

static bool is_ours(const struct folder *folder, const char *file)
{
    char name[PATH_BYTES];
    struct location_id location;
    return text_format(name, sizeof name, "%s/%s", folder->name, file) &&
           parse_own_name(name, &location);
}

static enum status list_folder(const struct filesystem *filesystem, struct folder *folder,
                               disk_visitor *visit, struct error *error)
{
    int descriptor = open(folder->path.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor >= 0)
        return disk_list(descriptor, folder->path.text, visit, folder, error);
    enum status status = filesystem_failure(filesystem, "list", folder->path.text, error);
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

static enum status remove_file(void *context, int descriptor, const char *name, struct error *error)
{
    const struct folder *folder = context;
    if (!is_ours(folder, name) || (folder->kept && strcmp(name, folder->kept) == 0))
        return STATUS_OK;
    if (unlinkat(descriptor, name, 0) == 0 || errno == ENOENT || errno == EISDIR)
        return STATUS_OK;
    return disk_failure(error, "remove a file in", folder->path.text);
}

static enum status clear_folder(const struct filesystem *filesystem, struct folder *folder,
                                struct error *error)
{
    enum status status = list_folder(filesystem, folder, remove_file, error);
    if (status != STATUS_OK || folder->kept)
        return status;
    /* A Part that was created just now keeps its folder, as Orphaned Storage. */
    if (rmdir(folder->path.text) == 0 || errno == ENOENT || errno == ENOTEMPTY)
        return STATUS_OK;
    return disk_failure(error, "remove", folder->path.text);
}

enum status filesystem_remove(struct store *store, struct location_id location,
                              const struct object *kept, struct error *error)
{
    const struct filesystem *filesystem = (struct filesystem *)store;
    struct folder own = {0};
    struct folder parts = {0};
    find_folders(filesystem, location, &own, &parts);
    struct object_name kept_name;
    if (kept) {
        kept_name = name_object(location, kept->name);
        (kept->name == MERGED_OBJECT ? &own : &parts)->kept = strrchr(kept_name.text, '/') + 1;
    }
    enum status status = clear_folder(filesystem, &parts, error);
    return status == STATUS_OK ? clear_folder(filesystem, &own, error) : status;
}

enum status filesystem_remove_part(struct store *store, struct location_id location, int64_t part,
                                   struct error *error)
{
    const struct filesystem *filesystem = (struct filesystem *)store;
    struct path path;
    filesystem_path(filesystem, name_object(location, part).text, &path);
    if (unlink(path.text) == 0)
        return STATUS_OK;
    enum status status = filesystem_failure(filesystem, "remove", path.text, error);
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

static enum status count_file(void *context, int descriptor, const char *name, struct error *error)
{
    struct folder *folder = context;
    if (!is_ours(folder, name)) {
        folder->has_others_files |= strcmp(name, PARTS_FOLDER) != 0;
        return STATUS_OK;
    }
    struct stat facts;
    if (fstatat(descriptor, name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? STATUS_OK : disk_failure(error, "list", folder->path.text);
    if (!S_ISDIR(facts.st_mode))
        stored_location_add(folder->found, facts.st_size, disk_modified_ms(&facts));
    return STATUS_OK;
}

static enum status visit_location(void *context, int root, const char *name, struct error *error)
{
    struct walk *walk = context;
    struct stored_location found = {0};
    const char *rest = parse_location_name(name, &found.id);
    if (!rest || *rest)
        return STATUS_OK;
    struct folder own = {.found = &found};
    struct folder parts = {.found = &found};
    find_folders(walk->filesystem, found.id, &own, &parts);
    struct stat facts;
    if (fstatat(root, name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? STATUS_OK : disk_failure(error, "list", own.path.text);
    if (!S_ISDIR(facts.st_mode))
        return STATUS_OK;

    enum status status = list_folder(walk->filesystem, &own, count_file, error);
    if (status == STATUS_OK)
        status = list_folder(walk->filesystem, &parts, count_file, error);
    if (status != STATUS_OK)
        return status;
    if (found.object_count == 0 && (own.has_others_files || parts.has_others_files))
        return STATUS_OK;
    if (found.object_count == 0)
        found.newest_ms = disk_modified_ms(&facts);
    walk->ended = !walk->visit(walk->context, &found);
    return walk->ended ? STATUS_CONFLICT : STATUS_OK;
}

enum status filesystem_walk(struct store *store, store_visitor *visit, void *context,
                            struct error *error)
{
    struct walk walk = {(struct filesystem *)store, visit, context, false};
    const char *root = walk.filesystem->root.text;
    int descriptor = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return disk_failure(error, "list", root);
    enum status status = disk_list(descriptor, root, visit_location, &walk, error);
    return walk.ended ? STATUS_OK : status;
}
