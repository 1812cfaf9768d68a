/* Saving: reserve a key, write blocks in any order through any replica, finalize.
 *
 * Common results: STATUS_INVALID and STATUS_TOO_LARGE for bad input or a payload over a budget;
 * STATUS_DENIED for a job that may write no scope; STATUS_ABSENT for an Upload that was finalized,
 * taken over, swept, or is another job's; STATUS_NO_SPACE, which no quick retry cures; and
 * STATUS_UNAVAILABLE. */
#pragma once

#include "base/job.h"
#include "catalog/history.h"
#include "engine/engine.h"

#define SIZE_UNKNOWN INT64_C(-1)

struct reservation {
    const struct job *job;
    const char *key;
    const char *version;
    int64_t size;       /* or SIZE_UNKNOWN */
    const char *client; /* its User-Agent, or NULL */
    const char *host;   /* where the client will be told to send the bytes, for the log */
    const char *runner; /* its address, to be shown, or NULL */
};

/* STATUS_EXISTS if the key is saved or being saved, and for nothing else. */
MUST_CHECK enum status engine_reserve(struct engine *engine, const struct reservation *reservation,
                                      struct location_id *upload, struct error *error);

/* For a build tool's put or a copy, which no entry or other Upload keeps out. */
struct nameless_upload {
    const char *scope;
    const char *headers;
};

/* With a NULL `nameless`, it is engine_reserve. */
MUST_CHECK enum status engine_reserve_for(struct engine *engine,
                                          const struct reservation *reservation,
                                          const struct nameless_upload *nameless,
                                          struct location_id *upload, struct error *error);

/* The v1 protocol names an Upload by a number, from 1 to 2^48. */
int64_t upload_number(struct location_id upload);
/* Finds the job's own Upload by that number. */
MUST_CHECK enum status engine_find_upload(struct engine *engine, const struct job *job,
                                          int64_t number, struct location_id *upload,
                                          struct error *error);

enum block_kind {
    BLOCK_WHOLE,    /* the entire payload */
    BLOCK_NAMED,    /* placed later, by a block list */
    BLOCK_RANGE,    /* at an offset */
    BLOCK_APPENDED, /* after all that was appended before */
};

struct block_target {
    struct location_id upload;
    enum block_kind kind;
    const char *name; /* for BLOCK_NAMED: opaque */
    int64_t offset;   /* for BLOCK_RANGE */
    int64_t size;     /* or SIZE_UNKNOWN; a body of any other size is refused */
    bool is_copy;     /* the server reads its bytes from an entry */
};

struct block_writer;

/* A block counts only once it is committed, and then replaces an earlier one in the same place.
 * Commit and abort both free the writer; after a failed write, abort. */
MUST_CHECK enum status engine_begin_block(struct engine *engine, const struct block_target *target,
                                          struct block_writer **writer, struct error *error);
MUST_CHECK enum status block_write(struct block_writer *writer, struct bytes piece,
                                   struct error *error);
MUST_CHECK enum status block_commit(struct block_writer *writer, struct error *error);
void block_abort(struct block_writer *writer);

/* Makes the payload those named blocks, in that order. STATUS_INVALID for an unknown one. */
MUST_CHECK enum status engine_set_block_list(struct engine *engine, struct location_id upload,
                                             const char *const *names, size_t count,
                                             struct error *error);
/* For calls that carry no bytes (creating and sealing an append blob): counts as activity. */
MUST_CHECK enum status engine_touch_upload(struct engine *engine, struct location_id upload,
                                           struct error *error);

/* Names the job's Upload by `number` if `key` is NULL, else by key and version. */
struct finalization {
    const struct job *job;
    int64_t number;
    const char *key;
    const char *version;
    int64_t size;
    bool is_droppable; /* the client will not send missing blocks, so their lack ends the Upload */
    bool is_of_tool;   /* no other caller may finalize a build tool's Upload */
    const struct entry_history *history; /* NULL unless it is a copy from another server */
};

/* Gives the same answer when repeated. A gap or a wrong size is STATUS_INVALID. */
MUST_CHECK enum status engine_finalize(struct engine *engine,
                                       const struct finalization *finalization, int64_t *entry,
                                       struct error *error);
