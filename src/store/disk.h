/* File calls that the filesystem store and the local tier share. */
#pragma once

#include "store/checked_reader.h"

#include <sys/stat.h>

enum {
    PRIVATE_FILE = 0600,
    PRIVATE_FOLDER = 0700,
    PATH_BYTES = 1024,
};

struct path {
    char text[PATH_BYTES];
};

/* As fail_with_errno, but never STATUS_ABSENT. */
MUST_CHECK enum status disk_failure(struct error *error, const char *action, const char *path);

/* Writes all of `piece`, or returns false with errno set. */
MUST_CHECK bool disk_write(int descriptor, struct bytes piece, int64_t position);

/* Makes the folder if need be, and proves that we may use it. It takes no space, so that a server
 * can start on a full volume and heal it. */
MUST_CHECK enum status disk_prepare_folder(const char *path, struct error *error);

/* Applies `flush` (fsync, fdatasync or syncfs) to what is at `path`. */
MUST_CHECK enum status disk_sync(int (*flush)(int), const char *path, struct error *error);

/* Any status but STATUS_OK ends the listing, and is its result. */
typedef enum status disk_visitor(void *context, int folder, const char *name, struct error *error);
/* Visits the names in an open folder, and closes it. */
MUST_CHECK enum status disk_list(int folder, const char *path, disk_visitor *visit, void *context,
                                 struct error *error);

MUST_CHECK enum status disk_measure(const char *path, struct store_space *space,
                                    struct error *error);

int64_t disk_modified_ms(const struct stat *facts);

/* Reads the range from the store, checked, into the start of a file. */
MUST_CHECK enum status disk_copy(struct store *store, struct payload_range range, int descriptor,
                                 struct cancellation cancellation, struct error *error);
