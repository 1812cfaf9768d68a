/* Receiving an Upload's bytes. Every block has a place of its own, and is recorded only once it
 * is whole, so a write that breaks off or comes too late changes nothing. */
#include "engine/upload.h"

#include "base/memory.h"
#include "base/text.h"
#include "engine/admin/activity.h"
#include "engine/save/assembly.h"
#include "engine/save/part_writer.h"
#include "engine/space/eviction.h"
#include "engine/space/removal.h"

#include <inttypes.h>
#include <stdlib.h>

/* How stale an Upload's time of activity may get while its bytes stream in. */
#define TOUCH_MS (5 * SECOND_MS)

struct block_writer {
    struct engine *engine;
    struct new_block block;
    struct upload_progress before;
    int64_t declared_size;
    int64_t touched_at;
    struct part_writer part;
    char name[BLOCK_ID_MAX_BYTES + sizeof CLIENT_BLOCK_PREFIX];
};

/* A block replaces the one with the same name. */
static enum status name_block(struct block_writer *writer, const struct block_target *target,
                              struct error *error)
{
    struct new_block *block = &writer->block;
    block->position = NO_POSITION;
    switch (target->kind) {
    case BLOCK_WHOLE:
        block->is_payload = true;
        text_copy(writer->name, sizeof writer->name, "whole");
        break;
    case BLOCK_NAMED:
        if (!*target->name ||
            !text_format(writer->name, sizeof writer->name, CLIENT_BLOCK_PREFIX "%s", target->name))
            return fail(error, STATUS_INVALID, "a block id has from 1 to %d bytes",
                        BLOCK_ID_MAX_BYTES);
        break;
    case BLOCK_RANGE:
        REQUIRE(target->offset >= 0 && target->size >= 0);
        block->position = target->offset;
        text_format(writer->name, sizeof writer->name, "range %" PRId64 "+%" PRId64, target->offset,
                    target->size);
        break;
    case BLOCK_APPENDED:
        block->position = NEXT_POSITION;
        text_format(writer->name, sizeof writer->name, "appended %" PRId64, new_part_name());
        break;
    }
    block->name = bytes_of_text(writer->name);
    return STATUS_OK;
}

/* May this block be `size` bytes long? */
static enum status admit(const struct block_writer *writer, int64_t size, struct error *error)
{
    struct engine *engine = writer->engine;
    const int64_t repository_budget = engine->settings->cache_repository_max_size_bytes;
    int64_t start = writer->block.position > writer->before.bytes ? writer->block.position
                                                                  : writer->before.bytes;
    if (size > PAYLOAD_MAX_BYTES - start)
        return budget_admit(engine, INT64_MAX, error);

    enum status status = budget_admit(engine, start + size, error);
    if (status == STATUS_OK && repository_budget > 0 &&
        writer->before.repository_bytes + size > repository_budget)
        status = fail(error, STATUS_TOO_LARGE,
                      "the repository's unfinished uploads together pass its budget of %" PRId64
                      " bytes (CACHE_REPOSITORY_MAX_SIZE_BYTES)",
                      repository_budget);
    if (status != STATUS_OK)
        upload_abandon(engine, writer->block.upload, status);
    return status;
}

static enum status begin(struct block_writer *writer, const struct block_target *target,
                         struct error *error)
{
    struct engine *engine = writer->engine;
    enum status status = name_block(writer, target, error);
    if (status != STATUS_OK)
        return status;

    writer->before = (struct upload_progress){
        .upload = target->upload,
        .block_name = writer->block.name,
        .with_repository = engine->settings->cache_repository_max_size_bytes > 0,
    };
    status = catalog_upload_progress(engine->catalog, &writer->before, error);
    if (status != STATUS_OK)
        return status;
    writer->touched_at = engine_now(engine) - writer->before.idle_ms;
    if (writer->before.block_count >= UPLOAD_MAX_BLOCKS)
        return fail(error, STATUS_TOO_LARGE, "an upload has at most %d blocks", UPLOAD_MAX_BLOCKS);
    return admit(writer, target->size == SIZE_UNKNOWN ? 0 : target->size, error);
}

enum status engine_begin_block(struct engine *engine, const struct block_target *target,
                               struct block_writer **writer, struct error *error)
{
    struct block_writer *begun = allocate(sizeof *begun);
    begun->engine = engine;
    begun->declared_size = target->size;
    begun->block.upload = target->upload;

    enum status status = begin(begun, target, error);
    if (status != STATUS_OK) {
        free(begun);
        return status;
    }
    begun->part = part_writer_for(engine, &begun->block, target, &begun->before);
    *writer = begun;
    return STATUS_OK;
}

static enum status stay_alive(struct block_writer *writer, struct error *error)
{
    int64_t now = engine_now(writer->engine);
    if (now - writer->touched_at < TOUCH_MS)
        return STATUS_OK;
    writer->touched_at = now;
    /* The transfer outlives a short database outage. */
    enum status status = engine_touch_upload(writer->engine, writer->block.upload, error);
    return status == STATUS_ABSENT ? status : STATUS_OK;
}

static enum status wrong_size(const struct block_writer *writer, const char *comparison,
                              struct error *error)
{
    return fail(error, STATUS_INVALID, "wrong size: the body is %s the %" PRId64 " bytes declared",
                comparison, writer->declared_size);
}

/* Blocks arrive in any order, so each is tested. Four bytes seldom match by chance. */
static bool starts_as_gzip(struct bytes piece)
{
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0};
    return piece.size >= sizeof header && memcmp(piece.data, header, sizeof header) == 0;
}

enum status block_write(struct block_writer *writer, struct bytes piece, struct error *error)
{
    struct engine *engine = writer->engine;
    struct object *part = &writer->block.part;
    if (piece.size == 0)
        return STATUS_OK;

    if (part->size == 0)
        writer->block.starts_as_gzip = starts_as_gzip(piece);
    part->size += (int64_t)piece.size;
    enum status status = stay_alive(writer, error);
    if (status == STATUS_OK && writer->declared_size == SIZE_UNKNOWN)
        status = admit(writer, part->size, error);
    else if (status == STATUS_OK && part->size > writer->declared_size)
        status = wrong_size(writer, "longer than", error);

    if (status == STATUS_OK)
        status = part_writer_add(&writer->part, piece, error);
    if (status == STATUS_NO_SPACE)
        upload_abandon(engine, writer->block.upload, status);
    return status;
}

enum status block_commit(struct block_writer *writer, struct error *error)
{
    enum status status = writer->block.part.size < writer->declared_size
                             ? wrong_size(writer, "shorter than", error)
                             : part_writer_commit(&writer->part, error);
    if (status == STATUS_NO_SPACE)
        upload_abandon(writer->engine, writer->block.upload, status);
    block_abort(writer);
    return status;
}

void block_abort(struct block_writer *writer)
{
    activity_add(writer->engine, writer->before.repository, TOTAL_UPLOADED_BYTES,
                 writer->block.part.size);
    part_writer_close(&writer->part);
    free(writer);
}

enum status engine_set_block_list(struct engine *engine, struct location_id upload,
                                  const char *const *names, size_t count, struct error *error)
{
    if (count > UPLOAD_MAX_BLOCKS)
        return fail(error, STATUS_TOO_LARGE, "a block list has at most %d blocks",
                    UPLOAD_MAX_BLOCKS);
    return catalog_set_block_list(engine->catalog, upload, assemble_by_list,
                                  &(struct block_list){names, count}, error);
}

enum status engine_touch_upload(struct engine *engine, struct location_id upload,
                                struct error *error)
{
    return catalog_touch_upload(engine->catalog, upload, error);
}
