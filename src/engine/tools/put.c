/* A put gathers its bytes for as long as they fit in the database, and then saves them in one
 * transaction. A larger one becomes an Upload of a single block, which is admitted, checksummed and
 * swept like any other. That Upload does not hold the key, so a slow put shuts out no other. */
#include "engine/tools/search.h"

#include "base/crypto.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/admin/activity.h"
#include "engine/admin/job_reports.h"
#include "engine/input.h"
#include "engine/restore/accesses.h"
#include "engine/save/small_payloads.h"
#include "engine/space/eviction.h"
#include "engine/space/free_space.h"
#include "engine/space/limits.h"
#include "engine/space/removal.h"
#include "engine/upload.h"

#include <stdlib.h>

struct tool_writer {
    struct engine *engine;
    struct tool_put put;
    struct tool_search where;
    bool is_duplicate;
    int64_t size;
    struct sha256_stream *hash; /* of a Bazel blob */

    struct buffer gathered;
    bool has_upload;
    struct location_id upload;
    struct block_writer *block;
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

    /* The default branch saves a pull request's blob anew, so that eviction guards it as its own.
     */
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
    (*writer)->gathered = buffer_with_limit(SMALL_PAYLOAD_MAX_BYTES);
    return begin(*writer, error);
}

static enum status start_upload(struct tool_writer *writer, struct error *error)
{
    struct engine *engine = writer->engine;
    const struct tool_put *put = &writer->put;
    const struct reservation reservation = {
        .job = put->key.job,
        .key = put->key.key,
        .version = writer->where.search.version,
        .size = put->size,
        .client = put->key.client,
    };
    const struct tool_upload tool = {writer->where.scopes[0], put->headers};
    if (engine->store_is_down)
        return fail(error, STATUS_UNAVAILABLE, "the last check of the store failed");
    enum status status = engine_reserve_for(engine, &reservation, &tool, &writer->upload, error);
    if (status != STATUS_OK)
        return status;
    writer->has_upload = true;

    const struct block_target target = {
        .upload = writer->upload, .kind = BLOCK_WHOLE, .size = put->size};
    status = engine_begin_block(engine, &target, &writer->block, error);
    if (status == STATUS_OK)
        status = block_write(writer->block, buffer_bytes(&writer->gathered), error);
    buffer_free(&writer->gathered);
    return status;
}

enum status tool_write(struct tool_writer *writer, struct bytes piece, struct error *error)
{
    struct engine *engine = writer->engine;
    writer->size += (int64_t)piece.size;
    if (writer->hash)
        sha256_add(writer->hash, piece);
    if (writer->is_duplicate)
        return STATUS_OK;

    if (!writer->block && small_payload_fits(engine, writer->size) &&
        budgets_surely_keep(engine, writer->size)) {
        buffer_append(&writer->gathered, piece.data, piece.size);
        return STATUS_OK;
    }
    enum status status = writer->block ? STATUS_OK : start_upload(writer, error);
    return status == STATUS_OK ? block_write(writer->block, piece, error) : status;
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

static enum status commit_to_database(struct tool_writer *writer, struct error *error)
{
    struct engine *engine = writer->engine;
    const struct tool_key *key = &writer->put.key;
    const struct search *search = &writer->where.search;
    char client[NOTE_MAX_BYTES];
    struct small_entry entry = {
        .name = {search->repository, search->scopes[0], search->version, key->key},
        .job = key->job,
        .client = header_as_note(key->client, client),
        .headers = writer->put.headers,
        .is_on_other_ref = !job_is_on_default_branch(key->job),
        .bytes = buffer_bytes(&writer->gathered),
    };

    enum status status = free_space_admit(engine, error);
    if (status == STATUS_OK)
        status = catalog_save_small_entry(engine->catalog, &entry, error);
    if (status != STATUS_OK)
        return status;
    activity_add(engine, search->repository, TOTAL_UPLOADED_BYTES, writer->size);
    job_reports_note_save(engine, key->job, search->version, key->key, writer->size);
    small_payload_count(engine, writer->size);
    budget_note_save(engine, search->repository, writer->size - entry.replaced_bytes,
                     entry.repository_bytes);
    return STATUS_OK;
}

static enum status commit_upload(struct tool_writer *writer, struct error *error)
{
    enum status status = writer->block ? STATUS_OK : start_upload(writer, error);
    if (status != STATUS_OK)
        return status;
    status = block_commit(writer->block, error);
    writer->block = NULL;

    const struct finalization finalization = {.job = writer->put.key.job,
                                              .number = upload_number(writer->upload),
                                              .size = writer->size,
                                              .is_of_tool = true};
    if (status == STATUS_OK)
        status = engine_finalize(writer->engine, &finalization, &(int64_t){0}, error);
    writer->has_upload = status != STATUS_OK;
    return status;
}

enum status tool_commit(struct tool_writer *writer, struct error *error)
{
    enum status status = writer->hash ? check_hash(writer, error) : STATUS_OK;
    if (status != STATUS_OK)
        return status;
    if (writer->is_duplicate)
        return fail(error, STATUS_EXISTS, "this key is saved");
    return writer->gathered.size > 0 ? commit_to_database(writer, error)
                                     : commit_upload(writer, error);
}

void tool_writer_close(struct tool_writer *writer)
{
    if (writer->block)
        block_abort(writer->block);
    if (writer->has_upload)
        upload_abandon(writer->engine, writer->upload, STATUS_INVALID);
    sha256_close(writer->hash);
    buffer_free(&writer->gathered);
    free(writer);
}
