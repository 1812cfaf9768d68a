/* Getting and putting one whole payload by its exact key, as build tools do. A get reads the job's
 * scopes in order, and a put writes to its own.
 *
 * Common results: STATUS_INVALID for a bad key, and STATUS_DENIED for a job with no such scope. A
 * build makes thousands of these calls, so none waits for a database that is known to be down. */
#pragma once

#include "base/job.h"
#include "base/tools.h"
#include "engine/download.h"

struct tool_key {
    const struct job *job;
    enum tool tool;
    const char *key;
    const char *client; /* its User-Agent, or NULL */
};

struct tool_hit {
    struct download *download; /* with all of it selected; the caller closes it */
    char headers[TOOL_HEADERS_MAX_BYTES + 1];
};

/* STATUS_ABSENT is a miss, as is any failure of the database or the store. */
MUST_CHECK enum status engine_tool_get(struct engine *engine, const struct tool_key *key,
                                       struct tool_hit *hit, struct error *error);
/* Deletes the entry in the job's own scope. STATUS_ABSENT if there is none. */
MUST_CHECK enum status engine_tool_delete(struct engine *engine, const struct tool_key *key,
                                          struct error *error);

struct tool_put {
    struct tool_key key;
    int64_t size;        /* or SIZE_UNKNOWN */
    const char *headers; /* text that is kept with the entry */
};

struct tool_writer;

/* The writer borrows the put's text. Close it whatever happens; after a failure, do only that.
 *
 * Puts of one key never wait for each other, and the last to commit wins. But for a tool that never
 * rewrites a key, a put that begins when the key is saved stores nothing, and its commit gives
 * STATUS_EXISTS. Other results are as in upload.h. */
MUST_CHECK enum status engine_tool_put(struct engine *engine, const struct tool_put *put,
                                       struct tool_writer **writer, struct error *error);
MUST_CHECK enum status tool_write(struct tool_writer *writer, struct bytes piece,
                                  struct error *error);
MUST_CHECK enum status tool_commit(struct tool_writer *writer, struct error *error);
void tool_writer_close(struct tool_writer *writer);
