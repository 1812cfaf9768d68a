/* The files of the local tier.
 *
 * 1. A file is `<tag>.new` until all its bytes are synced. Only then does it take a name that says
 *    what it holds, so after a crash or a reboot every such name can be believed.
 * 2. One process at a time owns the folder. Others use it only for files without a name. */
#pragma once

#include "store/disk.h"

/* Has no padding, so it can be hashed. */
struct object_key {
    struct location_id location;
    struct object object;
};

/* With tag 0 the file has no name, and goes when it is closed. */
struct local_file {
    int descriptor;
    uint64_t tag;
    bool is_synced;
    bool is_in_memory;
};

struct tier_folder {
    struct path path;
    int claim; /* holds the lock; -1 if another process does */
};

struct found_file {
    struct object_key key;
    struct local_file file; /* not open */
    int64_t modified_ms;
};

MUST_CHECK enum status tier_folder_open(struct tier_folder *folder, const char *data_folder,
                                        struct error *error);
void tier_folder_close(struct tier_folder *folder);

/* Removes the files that cannot be trusted, and lists the rest, oldest first. The caller frees the
 * list. */
MUST_CHECK enum status tier_folder_load(const struct tier_folder *folder, struct found_file **files,
                                        size_t *count, struct error *error);

MUST_CHECK enum status local_file_create(const struct tier_folder *folder, bool with_name,
                                         struct local_file *file, struct error *error);
MUST_CHECK enum status local_file_create_in_memory(struct local_file *file, struct error *error);
/* False if it is gone, or no longer has the object's size. */
MUST_CHECK bool local_file_reopen(const struct tier_folder *folder, const struct object_key *key,
                                  struct local_file *file);
void local_file_close(struct local_file *file);
/* Closes it too. `key` matters only once it is synced. */
void local_file_remove(const struct tier_folder *folder, const struct object_key *key,
                       struct local_file *file);

/* The two steps by which a complete file comes to be trusted. The first one blocks. */
MUST_CHECK bool local_file_sync(const struct tier_folder *folder, uint64_t tag);
void local_file_mark_synced(const struct tier_folder *folder, const struct object_key *key,
                            struct local_file *file);
