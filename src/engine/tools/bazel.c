#include "engine/tools/bazel.h"

#include "engine/restore/accesses.h"
#include "engine/tools/bazel_messages.h"
#include "engine/tools/search.h"

/* For a result and its Trees together, which makes room for over half a million files. */
#define MESSAGES_MAX_BYTES (64 * MIB)

struct keeping {
    struct engine *engine;
    const struct job *job;
    int64_t message_bytes;
};

static blob_visitor keep_blob;

static enum status read_download(void *download, char *data, size_t *size, struct error *error)
{
    return download_read(download, data, size, error);
}

static enum status keep_blobs_of(struct keeping *keeping, struct download *message, bool is_tree,
                                 struct error *error)
{
    const struct message_source source = {download_size(message), is_tree, read_download, message};
    keeping->message_bytes += source.size;
    if (keeping->message_bytes > MESSAGES_MAX_BYTES)
        return fail(error, STATUS_INVALID, "it names too many files to check");
    enum status status = download_select_all(message, error);
    return status == STATUS_OK ? message_visit_blobs(&source, keep_blob, keeping, error) : status;
}

static enum status keep_tree(struct keeping *keeping, struct location_id id, struct error *error)
{
    struct download *tree = NULL;
    enum status status = engine_open_download(keeping->engine, id, &tree, error);
    if (status != STATUS_OK)
        return status;
    status = keep_blobs_of(keeping, tree, true, error);
    download_close(tree);
    return status;
}

static enum status keep_blob(void *context, const struct blob_name *blob, struct error *error)
{
    struct keeping *keeping = context;
    char key[sizeof BAZEL_BLOB_PREFIX + sizeof blob->hash];
    text_format(key, sizeof key, BAZEL_BLOB_PREFIX "%s", blob->hash);
    struct tool_search where;
    struct tool_entry entry;

    enum status status =
        tool_search_to_read(&(struct tool_key){keeping->job, TOOL_BAZEL, key, NULL}, &where, error);
    if (status == STATUS_OK)
        status = tool_entry_find(keeping->engine, &where.search, &entry, error);
    if (status == STATUS_ABSENT || (status == STATUS_OK && entry.location.size != blob->size))
        return fail(error, STATUS_ABSENT, "its blob %s is not saved", key);
    if (status != STATUS_OK)
        return status;
    accesses_record(keeping->engine, entry.location.number, false);
    return blob->is_tree ? keep_tree(keeping, entry.location.id, error) : STATUS_OK;
}

enum status bazel_keep_blobs(struct engine *engine, const struct job *job, struct download *result,
                             struct error *error)
{
    enum status status = keep_blobs_of(&(struct keeping){engine, job, 0}, result, false, error);
    return status == STATUS_INVALID ? STATUS_ABSENT : status;
}
