/* Finding a Cache Entry, and making sure that it can be downloaded. */
#pragma once

#include "base/job.h"
#include "catalog/match.h"
#include "engine/engine.h"

struct lookup {
    const struct job *job;
    const char *version;
    const char *const *keys; /* the primary key, then the restore keys */
    size_t key_count;
    const char *client; /* its User-Agent, or NULL */
};

struct hit {
    struct location_id location;
    const char *scope; /* one of the job's */
    int64_t size;
    int64_t created_at;
    char *direct_url; /* a bucket's URL to give in place of ours, or NULL; the caller frees it */
    char key[KEY_MAX_BYTES + 1];
};

/* STATUS_OK is a Cache Hit. STATUS_ABSENT is a Cache Miss, as is any failure of the database or
 * the store. Otherwise STATUS_INVALID, STATUS_TOO_LARGE, or STATUS_DENIED for a job that may read
 * no scope. */
MUST_CHECK enum status engine_lookup(struct engine *engine, const struct lookup *lookup,
                                     struct hit *hit, struct error *error);

/* Shows the first few entries that the job may read whose keys start with `prefix`, in any
 * version. Validates nothing, and is no Cache Access. `show` must not block. */
MUST_CHECK enum status engine_list(struct engine *engine, const struct job *job, const char *prefix,
                                   entry_visitor *show, void *context, struct error *error);
