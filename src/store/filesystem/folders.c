/* Listing and removing in the filesystem store. Below the root no link is followed, and whatever
 * vanishes meanwhile was removed by another caller. */
#include "store/filesystem/filesystem.h"

#include "base/text.h"
#include "store/disk.h"
#include "store/names.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* One of the two folders that a location may have: its own, and that of its Parts. */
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

/* The objects that lie in a group folder, in the order in which a walk looks for them. */
static const int64_t grouped_objects[] = {MERGED_OBJECT, SHARED_PART};

static bool has_merged_file(const struct filesystem *filesystem, struct location_id location)
{
    struct path path;
    filesystem_object_path(filesystem, location, MERGED_OBJECT, &path);
    return access(path.text, F_OK) == 0;
}

static enum status clear_own_folders(const struct filesystem *filesystem,
                                     struct location_id location, const struct object *kept,
                                     struct error *error)
{
    struct folder own = {0};
    struct folder parts = {0};
    find_folders(filesystem, location, &own, &parts);
    struct object_name kept_name = name_object(location, kept ? kept->name : MERGED_OBJECT);
    const char *kept_file = strrchr(kept_name.text, '/') + 1;
    if (kept && kept->name == MERGED_OBJECT && !has_merged_file(filesystem, location))
        own.kept = kept_file;
    if (kept && kept->name != MERGED_OBJECT && kept->name != SHARED_PART)
        parts.kept = kept_file;

    enum status status = clear_folder(filesystem, &parts, error);
    return status == STATUS_OK ? clear_folder(filesystem, &own, error) : status;
}

enum status filesystem_remove_part(struct store *store, struct location_id location, int64_t part,
                                   struct error *error)
{
    const struct filesystem *filesystem = (struct filesystem *)store;
    struct path path;
    filesystem_object_path(filesystem, location, part, &path);
    if (unlink(path.text) == 0)
        return STATUS_OK;
    enum status status = filesystem_failure(filesystem, "remove", path.text, error);
    return status == STATUS_ABSENT ? STATUS_OK : status;
}

enum status filesystem_remove(struct store *store, struct location_id location,
                              const struct object *kept, struct error *error)
{
    enum status status = clear_own_folders((struct filesystem *)store, location, kept, error);
    for (size_t index = 0; status == STATUS_OK && index < COUNT_OF(grouped_objects); index++)
        if (!kept || kept->name != grouped_objects[index])
            status = filesystem_remove_part(store, location, grouped_objects[index], error);
    return status;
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

/* Sets `facts->st_mode` to 0 if nothing is there. */
static enum status examine(const struct path *path, struct stat *facts, struct error *error)
{
    if (lstat(path->text, facts) == 0)
        return STATUS_OK;
    facts->st_mode = 0;
    return errno == ENOENT || errno == ENOTDIR ? STATUS_OK
                                               : disk_failure(error, "examine", path->text);
}

/* All that a location has on disk. */
struct survey {
    struct stored_location found;
    struct path first; /* the first of its folder and its files that is there, or empty */
};

static enum status survey_folders(const struct filesystem *filesystem, struct survey *survey,
                                  struct error *error)
{
    struct folder own = {.found = &survey->found};
    struct folder parts = {.found = &survey->found};
    find_folders(filesystem, survey->found.id, &own, &parts);
    struct stat facts;
    enum status status = examine(&own.path, &facts, error);
    if (!S_ISDIR(facts.st_mode))
        return status;

    status = list_folder(filesystem, &own, count_file, error);
    if (status == STATUS_OK)
        status = list_folder(filesystem, &parts, count_file, error);
    if (survey->found.object_count == 0 && (own.has_others_files || parts.has_others_files))
        return status;
    if (survey->found.object_count == 0)
        survey->found.newest_ms = disk_modified_ms(&facts);
    survey->first = own.path;
    return status;
}

static enum status survey_file(const struct filesystem *filesystem, int64_t name,
                               struct survey *survey, struct error *error)
{
    struct path path;
    struct stat facts;
    filesystem_object_path(filesystem, survey->found.id, name, &path);
    enum status status = examine(&path, &facts, error);
    if (!S_ISREG(facts.st_mode))
        return status;
    stored_location_add(&survey->found, facts.st_size, disk_modified_ms(&facts));
    if (!*survey->first.text)
        survey->first = path;
    return STATUS_OK;
}

/* A location may have a folder and two files. It is visited under the first of those names. */
static enum status visit_location(void *context, int folder, const char *name, struct error *error)
{
    (void)folder;
    struct walk *walk = context;
    struct survey survey = {0};
    if (!parse_location_name(name, &survey.found.id))
        return STATUS_OK;
    enum status status = survey_folders(walk->filesystem, &survey, error);
    for (size_t index = 0; status == STATUS_OK && index < COUNT_OF(grouped_objects); index++)
        status = survey_file(walk->filesystem, grouped_objects[index], &survey, error);
    if (status != STATUS_OK || !*survey.first.text ||
        strcmp(strrchr(survey.first.text, '/') + 1, name) != 0)
        return status;
    walk->ended = !walk->visit(walk->context, &survey.found);
    return walk->ended ? STATUS_CONFLICT : STATUS_OK;
}

static enum status visit_in_root(void *context, int root, const char *name, struct error *error)
{
    const struct walk *walk = context;
    uint8_t digits[GROUP_NAME_LENGTH / 2];
    if (!hex_decode(name, digits, sizeof digits))
        return visit_location(context, root, name, error);

    struct path path;
    filesystem_path(walk->filesystem, name, &path);
    int group = open(path.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (group >= 0)
        return disk_list(group, path.text, visit_location, context, error);
    return errno == ENOENT || errno == ENOTDIR ? STATUS_OK : disk_failure(error, "list", path.text);
}

enum status filesystem_walk(struct store *store, store_visitor *visit, void *context,
                            struct error *error)
{
    struct walk walk = {(struct filesystem *)store, visit, context, false};
    const char *root = walk.filesystem->root.text;
    int descriptor = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return disk_failure(error, "list", root);
    enum status status = disk_list(descriptor, root, visit_in_root, &walk, error);
    return walk.ended ? STATUS_OK : status;
}
