/* Uploads and their blocks. STATUS_ABSENT means that the Upload is gone. */
#pragma once

#include "base/checksum.h"
#include "base/job.h"
#include "catalog/locations.h"
#include "catalog/removal.h"

#define UPLOAD_IS_GONE \
    "no such upload: it was finalized, or was dropped after minutes of idleness, or is another job's"

/* What a Cache Entry or an Upload is saved as. */
struct entry_name {
    const char *repository;
    const char *scope;
    const char *version;
    const char *key;
};

struct new_upload {
    struct location_id id;
    struct entry_name name;
    const struct job *job;
    const char *client;
    const char *runner;
    const char *host;
    const char *tool_headers; /* NULL unless it holds no name: a build tool's, or a copy */
    bool may_replace;
    int64_t takeover_idle_ms;

    bool took_over;
    struct location_id taken_over; /* the caller deletes its bytes */
    struct location existing;      /* the entry in the way; number 0 if it is an Upload */
};

/* STATUS_EXISTS if an entry or a live Upload has the name. */
MUST_CHECK enum status catalog_reserve(struct catalog *catalog, struct new_upload *upload,
                                       struct error *error);

MUST_CHECK enum status catalog_touch_upload(struct catalog *catalog, struct location_id upload,
                                            struct error *error);

/* Until the Upload takes another block, the store is blamed for its being unfinished. */
MUST_CHECK enum status catalog_note_store_failure(struct catalog *catalog,
                                                  struct location_id upload, struct error *error);

#define NO_POSITION INT64_C(-1)
#define NEXT_POSITION INT64_C(-2)

/* What has arrived, not counting the block that is about to be replaced. */
struct upload_progress {
    struct location_id upload;
    struct bytes block_name;

    char repository[REPOSITORY_MAX_BYTES + 1];
    int64_t bytes;
    int64_t block_count;
    int64_t replaced_bytes;
    int64_t idle_ms;
    bool is_untouched;         /* it has had no block and no block list */
    bool has_only_small_block; /* one block, in the database, and nothing else */
    bool is_repeat;            /* it has a block of that name */
};

MUST_CHECK enum status catalog_upload_progress(struct catalog *catalog,
                                               struct upload_progress *progress,
                                               struct error *error);

struct new_block {
    struct location_id upload;
    struct bytes name;
    struct object part; /* its Part's name and its own size; an empty block has no Part */
    int64_t offset;     /* in that Part */
    struct bytes bytes; /* if not empty, they go in the database, and `part.name` is set */
    int64_t position;   /* in the payload, NO_POSITION or NEXT_POSITION */
    bool is_payload;    /* it becomes the block list, alone */
    const struct checksum_run *checksums; /* its last run, or NULL if it is empty */
    bool starts_as_gzip;
    bool is_copy;    /* of another entry's bytes */
    int64_t arrival; /* the writer whose arrival it ends, or 0 */

    struct extent replaced; /* of a block that nothing names any more; or empty */
    int64_t revision;       /* starts as 0, and stays so only if the block was never recorded */
};

/* STATUS_CONFLICT for a block with `bytes`, unless the Upload is untouched. */
MUST_CHECK enum status catalog_add_block(struct catalog *catalog, struct new_block *block,
                                         struct error *error);

struct block {
    struct object part; /* as in new_block */
    int64_t position;
    int64_t revision; /* a later write has a higher one */
    int64_t offset;
    char name[BLOCK_ID_MAX_BYTES + 2];
};

/* Where a block's bytes are. */
static inline struct extent block_extent(struct object part, int64_t offset)
{
    return (struct extent){{part.name, offset + part.size}, offset, part.size};
}

/* Turns an Upload's blocks, which come in order of name, into extents. It must not block. */
typedef enum status block_assembler(const void *context, const struct block *blocks, size_t count,
                                    struct buffer *extents, struct error *error);

/* Stores the extents that `assemble` makes as the Upload's block list. */
MUST_CHECK enum status catalog_set_block_list(struct catalog *catalog, struct location_id upload,
                                              block_assembler *assemble, const void *context,
                                              struct error *error);

enum {
    UPLOAD_BATCH = 32
};

struct dropped_upload {
    struct location_id id;
    int64_t bytes;
    char key[KEY_MAX_BYTES + 1];
    char host[256];
};

struct dropped_uploads {
    struct dropped_upload items[UPLOAD_BATCH];
    size_t count;
};

/* Drops some Uploads that have been idle this long. The caller deletes the bytes. */
MUST_CHECK enum status catalog_drop_idle_uploads(struct catalog *catalog, int64_t idle_ms,
                                                 struct dropped_uploads *dropped,
                                                 struct error *error);
MUST_CHECK enum status catalog_drop_upload(struct catalog *catalog, struct location_id upload,
                                           enum removal_reason reason, struct error *error);
