/* The store in a folder. Most payloads are one file, in one of 256 group folders that are named
 * after the first two digits of a location:
 *
 *   <group>/<location>.part      the shared Part
 *   <group>/<location>.merged    the merged object
 *   <location>/parts/<name>      any other Part, which usually lasts only until the Merge
 *   <location>/merged            a merged object from format 2
 *
 * The names in a group folder follow from the location, so only a walk lists that folder.
 *
 * 1. Every call goes by path and holds no folder open, so a root that was emptied or made again
 *    works at once. The root is made only at start-up: one that has gone is doubt, not absence.
 * 2. A Part is written in place, since nothing names it until it is committed. The merged object
 *    and the marker are written under a temporary name, synced, and renamed. */
#pragma once

#include "store/disk.h"

MUST_CHECK enum status filesystem_open(const struct runtime *runtime, const char *root,
                                       bool sync_parts, struct store **store, struct error *error);

/* The rest is shared by this store's own files. */

#define SHARED_PART_SUFFIX ".part"
#define MERGED_FILE_SUFFIX ".merged"

enum {
    GROUP_NAME_LENGTH = 2
};

struct filesystem {
    struct store store;
    struct store_type type;
    struct path root;
    size_t root_length;
    bool sync_parts;
};

void filesystem_path(const struct filesystem *filesystem, const char *name, struct path *path);
/* Where a new object of that name goes. */
void filesystem_object_path(const struct filesystem *filesystem, struct location_id location,
                            int64_t name, struct path *path);
/* Describes errno, where a missing file is STATUS_ABSENT as long as the root is there. */
MUST_CHECK enum status filesystem_failure(const struct filesystem *filesystem, const char *action,
                                          const char *path, struct error *error);

/* write.c */
enum status filesystem_create(struct store *store, struct location_id location, int64_t part,
                              struct store_writer **writer, struct error *error);
enum status filesystem_open_range(struct store *store, struct shared_range range,
                                  struct store_writer **writer, struct error *error);
enum status filesystem_trim_shared(struct store *store, struct location_id location, int64_t size,
                                   struct error *error);
enum status filesystem_free_shared(struct store *store, struct location_id location,
                                   struct extent unused, struct error *error);
enum status filesystem_join(struct store *store, const struct payload *payload,
                            struct cancellation cancellation, struct error *error);

/* folders.c */
enum status filesystem_remove_part(struct store *store, struct location_id location, int64_t part,
                                   struct error *error);
enum status filesystem_remove(struct store *store, struct location_id location,
                              const struct object *kept, struct error *error);
enum status filesystem_walk(struct store *store, store_visitor *visit, void *context,
                            struct error *error);
