/* A build tool's put: a whole_save, with checks for duplicates and of a Bazel blob's hash. */
#include "engine/tools/search.h"

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/input.h"
#include "engine/restore/accesses.h"
#include "engine/save/whole_save.h"

#include <stdlib.h>

struct tool_writer {
    struct engine *engine;
    struct tool_put put;
    struct tool_search where;
    bool is_duplicate;
    struct sha256_stream *hash; /* of a Bazel blob */
    struct whole_save save;
};

/* ccache rewrites its manifests, and Bazel its action results. Turborepo rewrites an artifact after
 * --force, or when its signing key has changed. */
static bool rewrites_keys(const struct tool_writer *writer)
{
    enum tool tool = writer->put.key.tool;
    return tool != TOOL_NX && tool != TOOL_GRADLE && !writer->hash;
}

static enum status check_for_duplicate(struct tool_writer *writer, struct error *error)
{
    struct tool_entry saved;
    enum status status = tool_entry_find(writer->engine, &writer->where.search, &saved, error);
    if (status != STATUS_OK)
        return status == STATUS_ABSENT ? STATUS_OK : status;

    /* Eviction takes other refs' entries first, so the default branch saves their blobs anew. */
    writer->is_duplicate = !saved.is_on_other_ref || !job_is_on_default_branch(writer->put.key.job);
    if (writer->is_duplicate)
        accesses_record(writer->engine, saved.location.number, false);
    return STATUS_OK;
}

static enum status begin(struct tool_writer *writer, struct error *error)
{
    enum status status = tool_search_to_write(&writer->put.key, &writer->where, error);
    if (status == STATUS_OK)
        status = database_expect_up(writer->engine, error);
    if (status != STATUS_OK)
        return status;
    const struct tool_put *put = &writer->put;
    writer->save = (struct whole_save){
        .engine = writer->engine,
        .reservation = {put->key.job, put->key.key, writer->where.search.version, put->size,
                        .client = put->key.client},
        .place = {writer->where.scopes[0], put->headers},
    };
    if (is_bazel_blob_version(writer->where.search.version))
        writer->hash = sha256_open();
    return rewrites_keys(writer) ? STATUS_OK : check_for_duplicate(writer, error);
}

enum status engine_tool_put(struct engine *engine, const struct tool_put *put,
                            struct tool_writer **writer, struct error *error)
{
    *writer = allocate(sizeof **writer);
    (*writer)->engine = engine;
    (*writer)->put = *put;
    return begin(*writer, error);
}

enum status tool_write(struct tool_writer *writer, struct bytes piece, struct error *error)
{
    if (writer->hash)
        sha256_add(writer->hash, piece);
    return writer->is_duplicate ? STATUS_OK : whole_save_write(&writer->save, piece, error);
}

/* This alone keeps a pull request from planting a blob that the default branch will use. */
static enum status check_hash(const struct tool_writer *writer, struct error *error)
{
    const struct digest digest = sha256_finish(writer->hash);
    char actual[HEX_TEXT_BYTES(sizeof digest)];
    hex_encode(BYTES_OF(digest), actual);
    if (strcmp(actual, text_after(writer->put.key.key, BAZEL_BLOB_PREFIX)) == 0)
        return STATUS_OK;
    return fail(error, STATUS_INVALID,
                "the body's SHA-256 is %s, which is not its key: no other --digest_function works",
                actual);
}

enum status tool_commit(struct tool_writer *writer, struct error *error)
{
    enum status status = writer->hash ? check_hash(writer, error) : STATUS_OK;
    if (status != STATUS_OK)
        return status;
    if (writer->is_duplicate)
        return fail(error, STATUS_EXISTS, "this key is saved");
    status = whole_save_end(&writer->save, error);
    return status == STATUS_OK ? whole_save_commit(&writer->save, error) : status;
}

void tool_writer_close(struct tool_writer *writer)
{
    whole_save_close(&writer->save);
    sha256_close(writer->hash);
    free(writer);
}
