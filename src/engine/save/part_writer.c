#include "engine/save/part_writer.h"

#include "base/crypto.h"
#include "catalog/checksums.h"
#include "engine/save/small_payloads.h"
#include "engine/save/store_failures.h"
#include "engine/space/free_space.h"

int64_t new_part_name(void)
{
    return 1 + (int64_t)random_below(SHARED_PART - 1);
}

struct part_writer part_writer_for(struct engine *engine, struct new_block *block,
                                   const struct block_target *target,
                                   const struct upload_progress *before)
{
    struct block_place place = block_place_of(target);
    return (struct part_writer){
        .engine = engine,
        .block = block,
        .request = {target->upload, place, target->size,
                    .may_create_part = before->is_untouched || before->has_only_small_block},
        .may_be_small =
            before->is_untouched && place.number == 0 && small_payload_fits(engine, target->size),
        /* Where there are no holes, repeats in the shared Part could fill the disk. */
        .may_share = store_can_share_parts(engine->store) && !before->is_repeat,
        .gathered = buffer_with_limit(SMALL_PAYLOAD_MAX_BYTES),
    };
}

/* Full runs are recorded on the way, so that a block of any size takes the same memory. */
static enum status add_to_checksums(struct part_writer *writer, struct bytes piece,
                                    struct error *error)
{
    struct new_block *block = writer->block;
    if (!writer->summer) {
        writer->summer = checksummer_open(block->offset);
        block->checksums = checksummer_run(writer->summer);
    }
    while ((piece = checksummer_add(writer->summer, piece)).size > 0) {
        writer->kept_bytes = block->checksums->position + block->checksums->size - block->offset;
        enum status status = catalog_add_part_checksums(writer->engine->catalog, block->upload,
                                                        block->part.name, block->checksums, error);
        if (status != STATUS_OK)
            return status;
        checksummer_next_run(writer->summer);
    }
    return STATUS_OK;
}

static enum status open_in_store(struct part_writer *writer, struct error *error)
{
    struct engine *engine = writer->engine;
    struct new_block *block = writer->block;
    enum status status = STATUS_CONFLICT;
    if (writer->may_share)
        status = part_range_open(engine, &writer->request, &writer->range, &writer->stored, error);
    if (status == STATUS_OK) {
        block->part.name = SHARED_PART;
        block->offset = part_range_offset(writer->range);
    } else if (status == STATUS_CONFLICT) {
        block->part.name = new_part_name();
        status =
            store_create(engine->store, block->upload, block->part.name, &writer->stored, error);
    }
    return note_store_write(engine, block->upload, status);
}

static enum status add_to_store(struct part_writer *writer, struct bytes piece, struct error *error)
{
    const int64_t size = writer->block->part.size;
    enum status status = STATUS_OK;
    if (size > writer->next_space_check) {
        writer->next_space_check = size + free_space_check_interval(writer->engine);
        status = free_space_admit_to(writer->engine, writer->block->upload, error);
    }
    if (status == STATUS_OK && !writer->stored)
        status = open_in_store(writer, error);
    if (status == STATUS_OK)
        status = add_to_checksums(writer, piece, error);
    if (status != STATUS_OK)
        return status;
    return note_store_write(writer->engine, writer->block->upload,
                            store_append(writer->stored, piece, error));
}

static enum status move_gathered_to_store(struct part_writer *writer, struct error *error)
{
    enum status status = STATUS_OK;
    if (writer->gathered.size > 0)
        status = add_to_store(writer, buffer_bytes(&writer->gathered), error);
    buffer_free(&writer->gathered);
    writer->may_be_small = false;
    return status;
}

enum status part_writer_add(struct part_writer *writer, struct bytes piece, struct error *error)
{
    if (writer->may_be_small && small_payload_fits(writer->engine, writer->block->part.size)) {
        buffer_append(&writer->gathered, piece.data, piece.size);
        return STATUS_OK;
    }
    enum status status = move_gathered_to_store(writer, error);
    return status == STATUS_OK ? add_to_store(writer, piece, error) : status;
}

/* For bytes that no row names or counts. A block in the database goes when its Upload ends. */
static void discard(const struct part_writer *writer, struct extent unused)
{
    struct store *store = writer->engine->store;
    const struct location_id upload = writer->block->upload;
    const int64_t part = unused.object.name;
    if (unused.length == 0 || is_in_database(part))
        return;

    struct error error;
    enum status status = part == SHARED_PART ? store_free_shared(store, upload, unused, &error)
                                             : store_remove_part(store, upload, part, &error);
    if (status != STATUS_OK)
        log_event(writer->engine->runtime->log, LOG_WARNING, "left the bytes of an unused block",
                  LOG_TEXT("error", error.message));
}

static enum status commit_to_store(struct part_writer *writer, struct error *error)
{
    struct new_block *block = writer->block;
    enum status status = writer->stored ? store_commit(writer->stored, error) : STATUS_OK;
    writer->stored = NULL;
    if (status != STATUS_OK)
        return note_store_write(writer->engine, block->upload, status);

    status = catalog_add_block(writer->engine->catalog, block, error);
    if (status == STATUS_OK)
        discard(writer, block->replaced);
    /* A block that may have been recorded may be in a payload by now, so its bytes stay. */
    if (block->revision > 0)
        writer->kept_bytes = block->part.size;
    else
        discard(writer, block_extent(block->part, block->offset));
    return status;
}

/* STATUS_CONFLICT if another block has been recorded first. */
static enum status commit_to_database(struct part_writer *writer, struct error *error)
{
    struct new_block block = *writer->block;
    block.bytes = buffer_bytes(&writer->gathered);
    enum status status = catalog_add_block(writer->engine->catalog, &block, error);
    if (status == STATUS_OK)
        small_payload_count(writer->engine, block.part.size);
    return status;
}

enum status part_writer_commit(struct part_writer *writer, struct error *error)
{
    enum status status =
        writer->gathered.size > 0 ? commit_to_database(writer, error) : STATUS_CONFLICT;
    if (status != STATUS_CONFLICT)
        return status;
    status = move_gathered_to_store(writer, error);
    return status == STATUS_OK ? commit_to_store(writer, error) : status;
}

void part_writer_close(struct part_writer *writer)
{
    store_abort(writer->stored);
    if (writer->range)
        part_range_close(writer->engine, writer->range, writer->kept_bytes);
    checksummer_close(writer->summer);
    buffer_free(&writer->gathered);
}
