/* Receiving an Upload's bytes. Every block has a place of its own, and is recorded only once it
 * is whole, so a write that breaks off or comes too late changes nothing. */
#include "engine/upload.h"

#include "base/memory.h"
#include "base/text.h"
#include "catalog/overhead.h"
#include "engine/admin/activity.h"
#include "engine/rules/budgets.h"
#include "engine/save/assembly.h"
#include "engine/save/part_writer.h"
#include "engine/space/free_space.h"
#include "engine/space/limits.h"
#include "engine/space/removal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* How stale an Upload's time of activity may get while its bytes stream in. */
#define TOUCH_MS (5 * SECOND_MS)
/* How far a block of unknown size may grow before its repository's budget is asked again. */
#define ARRIVAL_STEP_BYTES MIB

struct block_writer {
    struct engine *engine;
    struct new_block block;
    struct upload_progress before;
    int64_t declared_size;
    int64_t touched_at;
    int64_t repository_budget;
    struct size_limit limit;
    struct arrival arrival; /* as the database has it */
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

static enum status check_limit(const struct block_writer *writer, int64_t size, struct error *error)
{
    const struct size_limit limit = writer->limit;
    int64_t start = MAX(writer->block.position, 0);
    enum status status =
        payload_limit_check(limit, size > INT64_MAX - start ? INT64_MAX : start + size, error);
    if (status == STATUS_OK && writer->before.bytes + size > limit.bytes)
        return fail(error, STATUS_TOO_LARGE,
                    "the blocks sent to this upload, whether or not its payload will use them all, "
                    "are together larger than %s (%" PRId64 " bytes)",
                    limit.name, limit.bytes);
    return status;
}

/* Other requests and replicas must know of bytes in flight: all of them under a repository's
 * budget, and otherwise those of a block that is large enough to matter to the floor. */
static bool is_arrival_due(const struct block_writer *writer, int64_t size)
{
    int64_t noted = writer->arrival.bytes;
    if (writer->repository_budget > 0)
        return size > (noted > 0 ? noted + ARRIVAL_STEP_BYTES : 0);
    int64_t step = free_space_check_interval(writer->engine);
    return step > 0 && size > noted + step;
}

static enum status note_arrival(struct block_writer *writer, int64_t size, struct error *error)
{
    const int64_t budget = writer->repository_budget;
    const bool has_begun = writer->block.part.size > 0;
    if (!writer->block.arrival)
        writer->block.arrival = new_part_name();
    writer->arrival =
        (struct arrival){writer->block.upload, writer->block.arrival, writer->before.repository,
                         size, .is_payload = writer->block.is_payload && !has_begun};

    enum status status =
        catalog_note_arrival(writer->engine->catalog, &writer->arrival,
                             budget > 0 ? budget + writer->before.replaced_bytes : 0, error);
    if (status == STATUS_TOO_LARGE)
        return fail(error, status,
                    "the repository's unfinished uploads together pass its budget of %" PRId64
                    " bytes",
                    budget);
    /* The transfer outlives a short database outage. */
    return has_begun ? STATUS_OK : status;
}

/* May this block be `size` bytes long? */
static enum status admit(struct block_writer *writer, int64_t size, struct error *error)
{
    struct engine *engine = writer->engine;
    enum status status = check_limit(writer, size, error);
    if (status == STATUS_OK && writer->block.is_copy && !free_space_has_room(engine, size))
        status = fail(error, STATUS_NO_SPACE,
                      "the volume lacks the space, and nothing is evicted for a copied block");
    if (status == STATUS_OK && writer->declared_size != SIZE_UNKNOWN)
        status = free_space_could_hold(engine, size, error);
    if (status == STATUS_OK && is_arrival_due(writer, size))
        status = note_arrival(writer, size, error);
    /* A size that no payload can have is a mistake in one request, which may be repeated rightly.
     */
    bool is_absurd = size > PAYLOAD_MAX_BYTES - MAX(writer->block.position, 0);
    if ((status == STATUS_TOO_LARGE && !is_absurd) || status == STATUS_NO_SPACE)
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
    };
    status = catalog_upload_progress(engine->catalog, &writer->before, error);
    if (status != STATUS_OK)
        return status;
    writer->touched_at = engine_now(engine) - writer->before.idle_ms;
    writer->repository_budget = repository_budget(engine, writer->before.repository);
    writer->limit = payload_limit(engine, writer->repository_budget);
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
    begun->block.is_copy = target->is_copy;

    enum status status = begin(begun, target, error);
    if (status != STATUS_OK) {
        free(begun);
        return status;
    }
    begun->part = part_writer_for(engine, &begun->block, target, &begun->before);
    begun->part.request.last_offset = begun->limit.bytes;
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
    if (status == STATUS_OK)
        writer->block.arrival = 0;
    block_abort(writer);
    return status;
}

void block_abort(struct block_writer *writer)
{
    activity_add(writer->engine, writer->before.repository, TOTAL_UPLOADED_BYTES,
                 writer->block.part.size);
    part_writer_close(&writer->part);
    /* If this fails, the arrival ends with its Upload. */
    struct error error;
    if (writer->block.arrival)
        (void)!catalog_end_arrival(writer->engine->catalog, &writer->arrival, &error);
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
