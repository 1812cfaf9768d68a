/* Copying entries from another server into this one. The source is one of ours, or
 * github-actions-cache-server. */
#pragma once

#include "base/http_client.h"
#include "base/job.h"
#include "catalog/history.h"
#include "engine/engine.h"

enum {
    COPY_STREAMS = 8,
    COPY_MAX_ENTRIES = 100,
};

enum copy_outcome {
    COPY_COPIED,
    COPY_PRESENT, /* it is here already, or a newer entry of its name is */
    COPY_GONE,    /* the source no longer has it */
    COPY_FAILED,  /* for a cause of its own, so that others may still be copied */
};

/* As the source lists it. All text is valid UTF-8, and empty if it is not known. */
struct copied_entry {
    const char *id;
    const char *location;
    const char *repository;
    const char *scope;
    const char *version;
    const char *key;
    const char *repository_name;
    const char *run;
    const char *workflow;
    const char *actor;
    const char *client;
    const char *runner;
    const char *tool_headers;
    int64_t size; /* or SIZE_UNKNOWN */
    struct entry_history history;

    enum copy_outcome outcome;
    int64_t copied_bytes;
    struct error problem; /* with COPY_FAILED */
};

struct copy {
    struct http_client *client;
    const char *url;
    const char *key;
    bool is_foreign;              /* the source is github-actions-cache-server */
    const atomic_bool *is_ending; /* cuts the transfers short */
    struct copied_entry *entries;
    size_t count;

    size_t done; /* the first so many have an outcome */
};

/* Fetches several entries at once, and saves them in the order given. After some seconds it starts
 * no more. A failure is of a whole server, and no entry after the one that met it is saved. */
MUST_CHECK enum status engine_copy(struct engine *engine, struct copy *copy, struct error *error);

/* STATUS_INVALID unless `url` is a scheme, a host and perhaps a port, and `key` fits in a header.
 */
MUST_CHECK enum status copy_source_check(const char *url, const char *key, struct error *error);
