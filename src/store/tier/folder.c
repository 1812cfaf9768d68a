#include "store/tier/folder.h"

#include "base/crypto.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNSYNCED_SUFFIX ".new"

/* A synced file's name is this, in hexadecimal. */
struct label {
    struct object_key key;
    uint64_t tag;
};

enum {
    FILE_NAME_BYTES = HEX_TEXT_BYTES(sizeof(struct label))
};

struct loading {
    struct found_file *files;
    size_t count;
    size_t capacity;
};

static struct path path_of(const struct tier_folder *folder, const struct object_key *key,
                           struct local_file file)
{
    REQUIRE(key || !file.is_synced);
    char digits[FILE_NAME_BYTES];
    if (file.is_synced)
        hex_encode(BYTES_OF(((struct label){*key, file.tag})), digits);
    else
        hex_encode(BYTES_OF(file.tag), digits);
    struct path path;
    text_format(path.text, sizeof path.text, "%s/%s%s", folder->path.text, digits,
                file.is_synced ? "" : UNSYNCED_SUFFIX);
    return path;
}

enum status tier_folder_open(struct tier_folder *folder, const char *data_folder,
                             struct error *error)
{
    char *path = folder->path.text;
    if (!text_format(path, PATH_BYTES - FILE_NAME_BYTES, "%s/local", data_folder))
        return fail(error, STATUS_INVALID, "DATA_DIR is too long");
    enum status status = disk_prepare_folder(path, error);
    if (status != STATUS_OK)
        return status;
    folder->claim = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->claim < 0)
        return disk_failure(error, "open", path);
    if (flock(folder->claim, LOCK_EX | LOCK_NB) != 0)
        tier_folder_close(folder);
    return STATUS_OK;
}

void tier_folder_close(struct tier_folder *folder)
{
    if (folder->claim >= 0)
        close(folder->claim);
    folder->claim = -1;
}

static bool is_unsynced_name(const char *name)
{
    size_t digits = strspn(name, "0123456789abcdef");
    return digits == 2 * sizeof(uint64_t) && strcmp(name + digits, UNSYNCED_SUFFIX) == 0;
}

static enum status load_file(void *context, int folder, const char *name, struct error *error)
{
    (void)error;
    struct loading *loading = context;
    struct label label;
    bool is_labelled = hex_decode(name, &label, sizeof label);
    struct stat facts;
    if (is_labelled && fstatat(folder, name, &facts, 0) == 0 &&
        facts.st_size == label.key.object.size) {
        if (loading->count == loading->capacity) {
            loading->capacity = 2 * loading->capacity + 64;
            loading->files = reallocate(loading->files, loading->capacity, sizeof *loading->files);
        }
        loading->files[loading->count++] = (struct found_file){
            label.key, {-1, label.tag, .is_synced = true}, disk_modified_ms(&facts)};
    } else if (is_labelled || is_unsynced_name(name)) {
        unlinkat(folder, name, 0);
    }
    return STATUS_OK;
}

static int compare_ages(const void *one, const void *other)
{
    int64_t first = ((const struct found_file *)one)->modified_ms;
    int64_t second = ((const struct found_file *)other)->modified_ms;
    return (first > second) - (first < second);
}

enum status tier_folder_load(const struct tier_folder *folder, struct found_file **files,
                             size_t *count, struct error *error)
{
    struct loading loading = {0};
    const char *path = folder->path.text;
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    enum status status = descriptor < 0 ? disk_failure(error, "list", path)
                                        : disk_list(descriptor, path, load_file, &loading, error);
    if (loading.count > 0)
        qsort(loading.files, loading.count, sizeof *loading.files, compare_ages);
    *files = loading.files;
    *count = loading.count;
    return status;
}

enum status local_file_create(const struct tier_folder *folder, bool with_name,
                              struct local_file *file, struct error *error)
{
    const int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    *file = (struct local_file){.tag = 1 + random_below(UINT64_MAX)};
    struct path path = path_of(folder, NULL, *file);
    file->descriptor = open(path.text, flags, PRIVATE_FILE);
    /* It holds only copies, so someone may have seen fit to remove it. */
    if (file->descriptor < 0 && errno == ENOENT &&
        folders_make(folder->path.text, error) == STATUS_OK)
        file->descriptor = open(path.text, flags, PRIVATE_FILE);
    if (file->descriptor < 0)
        return disk_failure(error, "create a file in", folder->path.text);
    if (!with_name) {
        unlink(path.text);
        file->tag = 0;
    }
    return STATUS_OK;
}

enum status local_file_create_in_memory(struct local_file *file, struct error *error)
{
    *file = (struct local_file){memfd_create("chunk", MFD_CLOEXEC), .is_in_memory = true};
    return file->descriptor >= 0 ? STATUS_OK : disk_failure(error, "create a file in", "memory");
}

bool local_file_reopen(const struct tier_folder *folder, const struct object_key *key,
                       struct local_file *file)
{
    file->descriptor = open(path_of(folder, key, *file).text, O_RDWR | O_CLOEXEC);
    struct stat facts;
    return file->descriptor >= 0 && fstat(file->descriptor, &facts) == 0 &&
           facts.st_size == key->object.size;
}

void local_file_close(struct local_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

void local_file_remove(const struct tier_folder *folder, const struct object_key *key,
                       struct local_file *file)
{
    if (file->tag != 0)
        unlink(path_of(folder, key, *file).text);
    local_file_close(file);
}

bool local_file_sync(const struct tier_folder *folder, uint64_t tag)
{
    struct error ignored;
    struct path path = path_of(folder, NULL, (struct local_file){.tag = tag});
    return disk_sync(fdatasync, path.text, &ignored) == STATUS_OK;
}

void local_file_mark_synced(const struct tier_folder *folder, const struct object_key *key,
                            struct local_file *file)
{
    struct local_file synced = {.tag = file->tag, .is_synced = true};
    file->is_synced =
        rename(path_of(folder, key, *file).text, path_of(folder, key, synced).text) == 0;
}
