/* An Upload's blocks and its block list. Each change locks the Upload's row and raises its
 * revision, by which a finalize knows that what it read still stands. */
#include "catalog/uploads.h"

#include "catalog/rows.h"
#include "catalog/save/part_checksums.h"
#include "catalog/small_payloads.h"

static enum status read_progress(struct session *session, void *context)
{
    struct upload_progress *progress = context;
    if (!sql_find(session,
                  "SELECT bytes, block_count, {now} - active_at, block.size, block.revision,"
                  "  repository, own.revision, small_block"
                  " FROM cached_uploads AS own"
                  " LEFT JOIN cached_blocks AS block ON block.upload = own.id AND block.name = $2"
                  " WHERE own.id = $1",
                  BYTES(BYTES_OF(progress->upload)), BYTES(progress->block_name)))
        return sql_fail(session, STATUS_ABSENT, UPLOAD_IS_GONE);
    progress->replaced_bytes = sql_integer(session, 3);
    progress->bytes = sql_integer(session, 0) - progress->replaced_bytes;
    progress->is_repeat = sql_integer(session, 4) > 0;
    progress->block_count = sql_integer(session, 1) - progress->is_repeat;
    progress->idle_ms = sql_integer(session, 2);
    sql_text(session, 5, progress->repository, sizeof progress->repository);
    progress->is_untouched = sql_integer(session, 6) == 0;
    progress->has_only_small_block = sql_integer(session, 6) == 1 && sql_integer(session, 7) != 0;
    return STATUS_OK;
}

enum status catalog_upload_progress(struct catalog *catalog, struct upload_progress *progress,
                                    struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_READ, read_progress, progress, error);
}

struct locked_upload {
    int64_t revision;
    int64_t bytes;
    bool has_list;
};

static bool lock_upload(struct session *session, struct value id, struct locked_upload *upload)
{
    if (!sql_find(session,
                  "SELECT revision, bytes, has_list FROM cached_uploads WHERE id = $1 {for_update}",
                  id))
        return false;
    *upload = (struct locked_upload){sql_integer(session, 0), sql_integer(session, 1),
                                     sql_integer(session, 2) != 0};
    return true;
}

static void store_list(struct session *session, struct value id, const struct extent *extents,
                       size_t count)
{
    struct buffer encoded = buffer_with_limit(SIZE_MAX);
    extents_encode(&(struct payload){.extents = extents, .extent_count = count}, &encoded);
    sql_write(session,
              "UPDATE cached_uploads SET has_list = 1, extents = $2, revision = revision + 1,"
              " active_at = {now} WHERE id = $1",
              id, BYTES(buffer_bytes(&encoded)));
    buffer_free(&encoded);
}

static void write_block(struct session *session, const struct new_block *block,
                        const struct locked_upload *upload, bool is_repeat)
{
    const struct value id = BYTES(BYTES_OF(block->upload));
    sql_write(session,
              "INSERT INTO cached_blocks VALUES ($1, $2, $3, $4, $5, $6, $7)"
              " ON CONFLICT (upload, name) DO UPDATE"
              " SET part = $3, size = $4, revision = $6, part_offset = $7",
              id, BYTES(block->name), INTEGER(block->part.name), INTEGER(block->part.size),
              INTEGER(block->position == NEXT_POSITION ? upload->bytes : block->position),
              INTEGER(block->revision), INTEGER(block->offset));
    sql_write(session,
              "UPDATE cached_uploads SET bytes = bytes + $2, block_count = block_count + $3,"
              " small_block = CASE WHEN $4 < 0 THEN $4 ELSE small_block END,"
              " revision = revision + 1, active_at = {now} WHERE id = $1",
              id, INTEGER(block->part.size - block->replaced.length), INTEGER(!is_repeat),
              INTEGER(block->part.name));
    if (block->arrival)
        sql_write(session, END_ARRIVAL, id, INTEGER(block->arrival));
    if (block->is_copy)
        sql_write(session, "UPDATE cached_uploads SET has_copies = 1 WHERE id = $1", id);
    if (block->checksums)
        part_checksums_add(session, block->upload, block->part.name, block->checksums);
    /* Other clients, such as BuildKit, would send gzip even if the runner had zstd. */
    if (block->starts_as_gzip)
        sql_write(
            session,
            "UPDATE cached_uploads SET gzip = 1 WHERE id = $1 AND client LIKE '%actions/cache%'",
            id);
    if (block->is_payload) {
        const struct extent extent = block_extent(block->part, block->offset);
        store_list(session, id, &extent, block->part.size > 0);
    }
}

static enum status add_block(struct session *session, void *context)
{
    struct new_block *block = context;
    const struct value id = BYTES(BYTES_OF(block->upload));
    struct locked_upload upload;

    block->replaced = (struct extent){0};
    if (!lock_upload(session, id, &upload))
        return sql_fail(session, STATUS_ABSENT, UPLOAD_IS_GONE);

    bool is_repeat = upload.revision > 0 &&
                     sql_find(session,
                              "SELECT part, size, revision, part_offset FROM cached_blocks"
                              " WHERE upload = $1 AND name = $2",
                              id, BYTES(block->name));
    /* This work's own first run, or a retry that has replaced it and deleted its Part since. */
    if (is_repeat && block->revision > 0 && sql_integer(session, 2) >= block->revision)
        return STATUS_OK;
    if (block->bytes.size > 0 && upload.revision > 0)
        return sql_fail(session, STATUS_CONFLICT, "another block came first");
    block->revision = upload.revision + 1;

    /* A block list that stays in force may name the old bytes. */
    if (is_repeat && (!upload.has_list || block->is_payload)) {
        const struct object old = {sql_integer(session, 0), sql_integer(session, 1)};
        block->replaced = block_extent(old, sql_integer(session, 3));
        part_checksums_delete(session, block->upload, block->replaced);
    }
    if (block->bytes.size > 0)
        block->part.name = small_payload_insert(session, block->bytes);
    write_block(session, block, &upload, is_repeat);
    return STATUS_OK;
}

enum status catalog_add_block(struct catalog *catalog, struct new_block *block, struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_WRITE, add_block, block, error);
}

enum status blocks_assemble(struct session *session, struct location_id upload,
                            block_assembler *assemble, const void *context, struct buffer *extents)
{
    struct buffer blocks = buffer_with_limit(SIZE_MAX);
    sql_run(session,
            "SELECT part, size, position, revision, part_offset, name FROM cached_blocks"
            " WHERE upload = $1 ORDER BY name",
            BYTES(BYTES_OF(upload)));
    while (sql_next(session)) {
        struct block block = {.part = {sql_integer(session, 0), sql_integer(session, 1)},
                              .position = sql_integer(session, 2),
                              .revision = sql_integer(session, 3),
                              .offset = sql_integer(session, 4)};
        sql_text(session, 5, block.name, sizeof block.name);
        buffer_append(&blocks, &block, sizeof block);
    }
    enum status status = session->status;
    if (status == STATUS_OK)
        status = assemble(context, (const struct block *)blocks.data,
                          blocks.size / sizeof(struct block), extents, session->error);
    buffer_free(&blocks);
    return status;
}

struct new_list {
    struct location_id upload;
    block_assembler *assemble;
    const void *context;
};

static enum status set_block_list(struct session *session, void *context)
{
    const struct new_list *list = context;
    const struct value id = BYTES(BYTES_OF(list->upload));
    struct locked_upload upload;
    if (!lock_upload(session, id, &upload))
        return sql_fail(session, STATUS_ABSENT, UPLOAD_IS_GONE);

    struct buffer extents = buffer_with_limit(SIZE_MAX);
    enum status status =
        blocks_assemble(session, list->upload, list->assemble, list->context, &extents);
    if (status == STATUS_OK)
        store_list(session, id, (const struct extent *)extents.data,
                   extents.size / sizeof(struct extent));
    buffer_free(&extents);
    return status;
}

enum status catalog_set_block_list(struct catalog *catalog, struct location_id upload,
                                   block_assembler *assemble, const void *context,
                                   struct error *error)
{
    return catalog_run(catalog, WORK_PATIENT_WRITE, set_block_list,
                       &(struct new_list){upload, assemble, context}, error);
}
