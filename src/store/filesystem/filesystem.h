/* The store in a folder.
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

struct filesystem {
    struct store store;
    struct store_type type;
    struct path root;
    size_t root_length;
    bool sync_parts;
};

void filesystem_path(const struct filesystem *filesystem, const char *name, struct path *path);
/* Describes errno, where a missing file is STATUS_ABSENT as long as the root is there. */
MUST_CHECK enum status filesystem_failure(const struct filesystem *filesystem, const char *action,
                                          const char *path, struct error *error);

/* write.c */
enum status filesystem_create(struct store *store, struct location_id location, int64_t part,
                              struct store_writer **writer, struct error *error);
enum status filesystem_join(struct store *store, const struct payload *payload,
                            struct cancellation cancellation, struct error *error);

/* folders.c */
enum status filesystem_remove_part(struct store *store, struct location_id location, int64_t part,
                                   struct error *error);
enum status filesystem_remove(struct store *store, struct location_id location,
                              const struct object *kept, struct error *error);
enum status filesystem_walk(struct store *store, store_visitor *visit, void *context,
                            struct error *error);
