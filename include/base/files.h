/* Whole small files. ENOENT is STATUS_ABSENT, a full volume STATUS_NO_SPACE, and any other failure
 * STATUS_UNAVAILABLE. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

/* Describes errno as "cannot <action> <path>: <reason>", and returns the status that it means. */
MUST_CHECK enum status fail_with_errno(struct error *error, const char *action, const char *path);

/* Makes the folder and those above it. It may exist already. */
MUST_CHECK enum status folders_make(const char *path, struct error *error);

/* Appends the file. STATUS_TOO_LARGE if it passes the buffer's limit. */
MUST_CHECK enum status file_read(const char *path, struct buffer *contents, struct error *error);

/* The file appears whole and synced, with exactly this mode, or stays as it was. */
MUST_CHECK enum status file_replace(const char *path, struct bytes contents, mode_t mode,
                                    struct error *error);

/* Carries on after short writes and signals. On failure, errno says why. */
MUST_CHECK bool write_fully(int descriptor, struct bytes bytes);
